import json

from playwright.sync_api import expect

from tests.support.api import Api, said
from tests.support.pages import button, follow, next_page

PHONE = {"viewport": {"width": 375, "height": 667}}


def booking(number, code):
    flights = [{"flight": f"HAT{n:03}", "note": "window " * 20} for n in range(30)]
    result = {"flights": flights, "guest": "Müller", "last": f"{'far to the right ' * 12}{code}"}
    call = {"id": f"c{number}", "name": "get_booking", "args": {}}
    return [
        {"id": f"a{number}", "role": "assistant", "content": "", "tool_calls": [call]},
        {"id": f"r{number}", "role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)},
    ]


def tab_to(page, locator, most=1):
    for _ in range(most):
        page.keyboard.press("Tab")
        if locator.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"{most} Tabs do not reach it")


def enter_next_page(page):
    with next_page(page):
        page.keyboard.press("Enter")


def test_a_colleague_finds_a_code_in_a_tool_result_on_a_phone_by_keyboard(open_page, django_user_model):
    agent = Api(django_user_model.objects.create_user("agent"))
    agent.call("POST", "shares/", {"user": "ada"}, 201)
    thread = agent.create(title="A change of flights")
    start, chatter = said("Hello"), said(*(f"Line {n}" for n in range(80)))
    thread.put("1", None, {"messages": start})
    thread.put("2", "1", {"messages": [*start, *booking(1, "ZFA04Y"), *chatter]})
    thread.put("3", "1", {"messages": said("Hello", "Your code is **zfa**04y.")})
    thread.put("4", "1", {"messages": said("Hello", "The newest branch")})

    page = open_page(**PHONE)
    page.goto("/")
    tab_to(page, page.get_by_role("link", name="Skip to the search"))
    page.keyboard.press("Enter")
    page.keyboard.type("zfa04y")
    enter_next_page(page)
    expect(page.locator(".passage mark")).to_have_text("ZFA04Y")
    tab_to(page, page.get_by_role("link", name="Skip to the results"))
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("link", name="A change of flights"))
    enter_next_page(page)

    marks, bar = page.locator("mark.found"), page.locator("#found")
    next_hit = page.get_by_role("link", name="Next", exact=True)
    expect(bar).to_be_focused()
    expect(marks).to_have_text("ZFA04Y")
    expect(marks).to_be_in_viewport(ratio=1)
    expect(bar).to_contain_text("1 of 2")
    tab_to(page, next_hit, most=2)
    for words in (["zfa", "04y"], ["ZFA04Y"]):
        enter_next_page(page)
        expect(marks).to_have_text(words)
        expect(next_hit).to_be_focused()
    follow(page.get_by_label("End the search"))
    expect(bar).to_have_count(0)

    thread.put("5", None, {"messages": said("The subagent saw QX7RZ9")}, checkpoint_ns="helper:1")
    page.goto("/?q=qx7rz9")
    follow(page.get_by_role("link", name="A change of flights"))
    expect(bar).to_be_focused()
    expect(page.locator("#found mark")).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="Show its step").press("Enter")
    expect(page.locator("#step")).to_contain_text("QX7RZ9")


def test_a_new_token_is_clear_of_its_copy_button_and_a_reload_makes_no_other(open_page):
    page = open_page(**PHONE)
    page.goto("/accounts/tokens/")
    page.get_by_label("Name").fill("Phone")
    follow(button(page, "Create a token"))
    copy = page.locator(".fresh button").bounding_box()
    token = page.locator("#token").bounding_box()
    assert token["x"] + token["width"] <= copy["x"]
    page.reload()
    expect(page.locator("#notices")).to_contain_text("already created")
    expect(page.locator(".list li")).to_have_count(1)
