import re
from urllib.parse import parse_qs, urlsplit

import pytest
from django.contrib.auth.models import Group
from django.test import Client
from knox.models import AuthToken

from workflows.models import Share, Workflow
from workflows.tokens import create_token, user_id_for


def field(name, response):
    return re.search(rf'name="{name}" value="([^"]+)"', response.text)[1]


def test_a_reload_makes_no_second_token(browser):
    form = {"name": "Laptop", "form_id": field("form_id", browser.get("/accounts/tokens/"))}
    created = browser.post("/accounts/tokens/", form)
    token = re.search(r'id="token">(\w+)<', created.text)[1]
    reloaded = browser.post("/accounts/tokens/", form, follow=True).text
    assert AuthToken.objects.count() == 1
    assert "already created" in reloaded
    assert token not in reloaded
    browser.post("/accounts/tokens/", {"form_id": field("form_id", created)})
    assert AuthToken.objects.count() == 2


def test_a_token_shows_its_name_its_last_use_and_that_it_has_expired(browser, user):
    user_id_for(create_token(user, 5, "In use"))
    create_token(user, -1, "Old")
    AuthToken.objects.create(user, expiry=None)
    nameless, old, in_use = re.findall(r"<li>.*?</li>", browser.get("/accounts/tokens/").text, re.DOTALL)
    assert all(words in in_use for words in ("In use", "valid until", "last used"))
    assert all(words in old for words in ("Old", "Expired", "never used"))
    assert "valid" not in old
    assert "no use recorded" in nameless


def test_options_and_account_start_and_end_shares(browser, api, django_user_model):
    django_user_model.objects.create_user("bob")
    Group.objects.create(name="team")
    path = f"/workflows/{api.create(title='Plans').id}/shares/"
    assert path in browser.get(path.removesuffix("shares/")).text
    assert "Readers see everything" in browser.get(path).text
    assert "no user named “team”" in browser.post(path, {"kind": "user", "name": "team"}).text
    browser.post(path, {"kind": "user", "name": " bob "})
    browser.post("/accounts/", {"kind": "group", "name": "team"})
    shares = [(each.workflow, each.user_name, each.group_name) for each in Share.objects.order_by("pk")]
    assert shares == [(Workflow.objects.get(), "bob", None), (None, None, "team")]
    api.user.refresh_from_db()
    assert api.user.email == "ada@example.com"
    of_one, of_all = re.findall(r'action="([^"]+/end/)"', browser.get(path).text)
    assert browser.post(of_one, headers={"Referer": f"http://testserver{path}"}).url.endswith(path)
    assert "Stop sharing all your conversations?" in browser.post(of_all).text
    assert Share.objects.count() == 1
    assert "still read" not in browser.post(of_all, {"confirmed": "yes"}, follow=True).text
    assert not Share.objects.exists()


@pytest.mark.parametrize(
    ("ended", "other", "said"),
    [
        ("bob this", "team this", "bob can still read this conversation through the group team."),
        ("bob this", "bob all", "bob can still read this conversation through your share of all"),
        ("team this", "team all", "Its members can still read this conversation through your share of all"),
        ("bob all", "team all", "bob can still read all of them through the group team."),
        ("bob all", "bob this", "bob can still read some of them through shares of single conversations."),
        ("bob this", "team another", None),
        ("bob this", "strangers this", None),
    ],
)
def test_ending_a_share_says_what_its_reader_can_still_read(
    browser, api, django_user_model, ended, other, said
):
    django_user_model.objects.create_user("bob").groups.add(Group.objects.create(name="team"))
    Group.objects.create(name="strangers")
    workflows = {"this": api.create().id, "another": api.create().id, "all": None}
    for name, what in map(str.split, (other, ended)):
        body = {"user" if name == "bob" else "group": name, "workflow": workflows[what]}
        share = api.call("POST", "shares/", body, 201)
    page = browser.post(f"/accounts/shares/{share['id']}/end/", {"confirmed": "yes"}, follow=True).text
    assert said in page if said else "still read" not in page


def test_revoking_a_token_asks_first_and_takes_only_ones_own(browser, user, django_user_model):
    create_token(user, name="Laptop")
    create_token(django_user_model.objects.create_user("bob"))
    own, bobs = AuthToken.objects.order_by("created").values_list("token_key", flat=True)
    asked = browser.post("/accounts/tokens/revoke/", {"key": own})
    assert ("Revoke this token?" in asked.text, AuthToken.objects.count()) == (True, 2)
    for key in (bobs, field("key", asked)):
        browser.post("/accounts/tokens/revoke/", {"key": key, "confirmed": "yes"})
    assert AuthToken.objects.get().token_key == bobs


def test_a_server_without_mail_does_not_offer_it(browser, settings):
    assert 'name="email"' in browser.get("/accounts/").text
    settings.EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
    assert "mail" not in browser.get("/accounts/").text.lower()


def test_an_ended_login_leads_back_to_a_page(client, api):
    page = f"/workflows/{api.create().id}/"

    def way_back(response):
        assert urlsplit(response.url).path == "/accounts/login/"
        return parse_qs(urlsplit(response.url).query)["next"][0]

    rename = f"{page}settings/"
    assert (
        way_back(client.post(rename, headers={"Referer": f"http://testserver{page}?head=1"}))
        == f"http://testserver{page}?head=1"
    )
    assert way_back(client.post(rename, headers={"Referer": "http://elsewhere.example/"})) == "/"
    assert way_back(client.get(f"{page}search/?q=a")) == f"{page}search/?q=a"
    assert client.get(f"{page}search/?q=a", headers={"HX-Request": "true"}).status_code == 401


def test_a_form_from_an_older_login_gets_a_page_with_a_way_on(api):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(api.user)
    page = f"http://testserver/workflows/{api.create().id}/"
    form = "application/x-www-form-urlencoded"
    browser.get(page)
    refused = browser.post(f"{page}send/", "content=Long+<b>thought", form, headers={"Referer": page})
    assert refused.status_code == 403
    assert "Long &lt;b&gt;thought" in refused.text
    assert f'href="{page}"' in refused.text
    refused = browser.post("/accounts/logout/")
    assert "Log out now" in refused.text
    browser.post("/accounts/logout/", {"csrfmiddlewaretoken": field("csrfmiddlewaretoken", refused)})
    assert browser.get("/").status_code == 302
