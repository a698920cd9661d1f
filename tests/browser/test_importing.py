from playwright.sync_api import expect

from chat.models import Upload
from tests.support import exports
from tests.support.pages import button, follow


def test_an_uploaded_chatgpt_export_shows_its_forks_and_open_branch(page):
    files = {
        "conversations.json": [exports.chatgpt_with_image()],
        "file-Ab1.png": exports.PNG,
        "notes.bin": b".",
    }
    page.goto("/")
    follow(page.get_by_role("link", name="Import", exact=True))
    upload = {"name": "export.zip", "mimeType": "application/zip", "buffer": exports.zipped(files)}
    page.get_by_label("File to import").set_input_files(upload)
    follow(button(page, "Import"))
    page.locator(".notes summary", has_text="ZIP").click()
    expect(page.get_by_text("export.zip, notes.bin")).to_be_visible()

    follow(page.get_by_role("link", name="Show the conversations"))
    follow(page.locator("main").get_by_role("link", name="Trips"))
    expect(page.locator("#m2")).to_contain_text("Try Tromsø.")
    expect(page.locator("#m3 img")).to_have_js_property("naturalWidth", 1)
    follow(page.locator("#m2").get_by_label("Next"))
    expect(page.locator("#m2")).to_contain_text("Try Porto.")


def test_a_press_of_stop_counts_though_the_progress_is_redrawn_under_it(page, user):
    upload = Upload.objects.create(owner=user, name="large.zip")
    page.goto(f"/imports/{upload.pk}/")
    button(page, "Stop").hover()
    page.mouse.down()
    Upload.objects.update(progress=0.5)
    expect(page.get_by_label("Progress")).to_have_attribute("value", "50")
    page.mouse.up()
    expect(page.locator(".status")).to_have_text("Stopped")

    Upload.objects.update(status="running")
    page.reload()
    expect(page.get_by_text("Not imported")).to_be_hidden()
    Upload.objects.update(status="finished")
    expect(page.locator(".status")).to_have_text("Finished")


def test_the_report_of_an_import_outlives_a_lost_request(page, user):
    upload = Upload.objects.create(owner=user, name="large.zip")
    page.goto(f"/imports/{upload.pk}/")
    is_away = True
    page.route(page.url, lambda route: route.abort() if is_away else route.continue_())
    expect(page.get_by_role("alert")).to_be_visible()
    assert button(page, "Stop").is_visible()
    is_away = False
    Upload.objects.update(progress=0.5)
    expect(page.get_by_label("Progress")).to_have_attribute("value", "50")
    expect(page.get_by_role("alert")).to_have_count(0)
