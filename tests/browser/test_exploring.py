import json

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from checkpoints.models import CheckpointHeader
from tests.support.api import eventually, said
from tests.support.pages import button, follow, message_box, next_page


def test_the_tree_search_and_comparison_lead_to_other_branches(page, demo):
    page.goto(demo)
    tree = page.locator("#tree")
    tree.get_by_text("4 more messages").click()
    expect(tree.locator(".node.current")).to_have_count(8)
    follow(tree.get_by_text("Walk the old town"))
    expect(page.locator(".card:target")).to_contain_text("Walk the old town")
    expect(tree.locator(".node.current")).to_have_count(4)

    page.get_by_label("Search every branch").fill("SHARES")
    follow(page.locator(".hits a"))
    expect(page.locator(".card:target pre .k").first).to_have_text("for")
    expect(page.locator("#found")).to_be_focused()  # the page has scrolled to the word
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy code").click()
    eventually(lambda: page.evaluate("navigator.clipboard.readText()").startswith("shares = {"))

    follow(page.get_by_text("Compare branches"))
    page.get_by_label("Branch B").select_option(index=0)
    follow(page.get_by_role("button", name="Compare"))
    expect(page.get_by_text("Both branches have the same first 2 messages")).to_be_visible()
    expect(page.locator(".sides .user")).to_contain_text(["Split a budget", "Tell me about Lyon."])


def test_a_tree_of_41_branches_by_keyboard(page, api):
    thread = api.create(agent="chat")
    for n in range(1, 42):
        rest = [f"more {each}" for each in range(8)] if n == 3 else []
        thread.put(f"{n:02}", None, {"messages": said(f"way {n}", *rest)})
    page.goto(f"/workflows/{thread.id}/")
    tree, search, press = page.locator("#tree"), page.get_by_label("Search every branch"), page.keyboard.press
    expect(tree.locator(".badge")).to_have_text([f"{n}/41" for n in range(1, 42)])
    expect(tree.locator("[aria-current]")).to_contain_text("way 41")
    for each in (tree.locator("[aria-current]"), search, page.get_by_text("Compare branches")):
        expect(each).to_be_in_viewport()

    for key in ("Tab", "Tab", "Enter", "Tab"):
        press(key)
    expect(search).to_be_focused()
    tree.get_by_text("7 more messages").press("Enter")
    expect(tree.get_by_role("link", name="more 0")).to_be_focused()
    press("Tab")
    with next_page(page):
        press("Enter")
    expect(page.locator(".card:target")).to_contain_text("more 1")
    expect(tree.locator("[aria-current]")).to_contain_text("more 1")

    page.locator("#m3 summary").press("Enter")
    page.keyboard.type(" and")
    thread.put("42", "03", {"messages": said("way 3", *(f"more {each}" for each in range(9)))})
    expect(page.locator("#m10")).to_be_visible()
    expect(page.locator(":focus")).to_have_value("more 1 and")
    press("Escape")
    expect(page.locator("#m3 summary")).to_be_focused()
    expect(page.locator("#m3 textarea")).to_be_hidden()

    page.locator("#menu summary").press("Enter")
    expect(button(page, "Save")).to_be_visible()
    press("Escape")
    expect(button(page, "Save")).to_be_hidden()
    page.get_by_text("Skip to the message box").press("Enter")
    expect(message_box(page)).to_be_focused()


def test_the_inspector_leads_from_a_workflow_to_a_blob(page, demo, user):
    type(user).objects.update(is_staff=True, is_superuser=True)
    page.goto("/admin/workflows/workflow/")
    follow(page.get_by_text("Demo: a weekend away"))
    expect(page.get_by_text("× smaller")).to_be_visible()
    follow(page.locator("#checkpoints a").nth(2))
    expect(page.locator(".field-children a")).to_have_count(3)
    expect(page.locator(".difference")).to_contain_text("Three good trips")
    follow(page.get_by_text("Blob of messages: append"))
    expect(page.locator(".field-content")).to_contain_text('"items before": 1')


def test_html_stays_text_and_no_image_loads(page, api, url):
    html = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script></textarea>"
    question = json.dumps({"question": html, "options": [{"label": html, "description": html}, "b"]})
    calls = [
        {"id": "1", "name": html, "args": {html: html}},
        {"id": "2", "name": "clarification_question", "args": {}},
    ]
    messages = [
        {
            "role": "user",
            "content": html,
            "additional_context": [{"id": html, "category": html, "content": html}],
        },
        {
            "role": "assistant",
            "content": f"{html} ![i]({url}/i.png) [a](javascript:alert(1))\n```{html}\n{html}\n```",
            "tool_calls": calls,
        },
        {"role": "tool", "tool_call_id": "1", "content": html},
        {"role": "tool", "tool_call_id": "2", "content": question},
    ]
    thread = api.create(title=html, agent="chat")
    thread.put("1", None, {"messages": messages, "plan": [{"description": html, "status": html}]})
    type(api.user).objects.update(is_staff=True, is_superuser=True)
    pages = [
        f"/workflows/{thread.id}/{each}" for each in ("", "tree/", "search/?q=<img", "compare/", "delete/")
    ]
    for path in [
        "/",
        *pages,
        f"/admin/checkpoints/checkpointheader/{CheckpointHeader.objects.get().pk}/change/",
    ]:
        page.goto(path)
        expect(page.locator("main")).to_contain_text(html)
        expect(
            page.locator("main :is(img[src=x], img[src$='i.png'], script:not([src]), [href^=javascript])")
        ).to_have_count(0)


def test_axe_finds_nothing_serious_and_nothing_overflows(page, demo, api):
    type(api.user).objects.update(is_staff=True, is_superuser=True)
    planner = api.thread("demo-planner").id
    paths = [
        *(
            "/",
            "/workflows/delete/?all=1",
            "/imports/",
            "/accounts/",
            "/accounts/tokens/",
            "/accounts/login/",
            "/accounts/password_change/",
            f"/workflows/{planner}/",
        ),
        *(f"/{api.thread('demo-failed-run').path}{each}" for each in ("", "steps/")),
        "/admin/",
        *(demo + each for each in ("", "tree/", "search/?q=the", "compare/", "delete/")),
        f"/admin/workflows/workflow/{planner}/change/",
        f"/admin/checkpoints/checkpointheader/{CheckpointHeader.objects.latest('pk').pk}/change/",
    ]
    found, axe = [], Axe().axe_script
    check = (
        "ours => axe.run(ours, { preload: false, resultTypes: ['violations'] }).then((all) => all.violations)"
    )
    for path in paths:
        page.goto(path)
        page.evaluate(axe)
        ours = "#content-main" if path.startswith("/admin/") else "html"  # the frame around it is Django's
        for scheme, width in (("light", 1280), ("dark", 360)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            if width > 1000 and page.locator(".side").count():
                expect(page.locator("#tree .lane").first).to_be_visible()
            page.evaluate("document.getAnimations().forEach((each) => each.cancel())")  # skip what fades in
            found += [
                (path, scheme, each["id"], node["html"])
                for each in page.evaluate(check, ours)
                for node in each["nodes"]
                if each["impact"] in ("serious", "critical")
            ]
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
    assert found == []


def test_the_api_viewer_needs_no_other_host(page):
    page.goto("/api/v1/docs/")
    expect(page.locator('[data-path="/api/v1/workflows/{id}/branches/"]').first).to_be_visible()
