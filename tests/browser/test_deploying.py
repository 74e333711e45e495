import zipfile

import openai
import pytest
from playwright.sync_api import expect

from tests.browser.driver import open_model, press
from tests.support import SYSTEM, need


@pytest.mark.slow
def test_from_an_export_to_an_endpoint_with_a_key_and_its_traffic(with_models, page, url):
    need("llama-server")
    press(open_model(page, "merged"), "Export it")
    tab = page.locator("#export-screen")
    expect(tab.get_by_label("Name", exact=True)).to_have_value("merged-gguf")
    tab.get_by_role("combobox", name="GGUF quantisation").click()
    page.get_by_role("option", name="All three").click()
    press(tab, "Export and check")
    expect(tab.locator("[data-table=exports] tr")).to_have_count(4)
    expect(tab.locator("[data-table=exports] tr").last).to_contain_text("Q4_K_M")
    expect(tab.locator(".tp-score")).to_contain_text("Before the export")
    with page.expect_download() as download:
        tab.get_by_role("link", name="Download").click()
    assert "merged-gguf-f16/model/Modelfile" in zipfile.ZipFile(download.value.path()).namelist()

    press(tab, "Deploy it")
    tab = page.locator("#deploy-tab")
    tab.get_by_text("API keys").click()
    press(tab, "Make a key")
    key = tab.locator(".tp-key code").inner_text().strip()
    press(tab, "Deploy and check")
    expect(tab.locator(".tp-endpoint")).to_contain_text("llama.cpp")
    expect(tab.locator("[data-snippet=curl]")).to_contain_text("$TUNEPROOF_API_KEY")
    request = {
        "model": "merged-gguf-f16",
        "messages": [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Hi"}],
    }
    with pytest.raises(openai.AuthenticationError):
        openai.OpenAI(base_url=f"{url}/v1", api_key="wrong").chat.completions.create(**request)
    assert list(openai.OpenAI(base_url=f"{url}/v1", api_key=key).chat.completions.create(**request, stream=True))
    expect(tab.locator("[data-plot=first_token]")).to_contain_text("s on average")
