"""Who may use the page, and what it may read."""

import io
import re

import pytest

from liftwise.specs import VERBS, spec_type
from liftwise.web import forms
from liftwise.web.workspace import LARGEST_UPLOAD
from tests.web.client import UNITS, Site, Workspace, refusals, users_csv

PRIVATE = "arm,y\n" + "".join(f"control,{n}\nconfidential,{2 * n}\n" for n in range(30))
HOSTILE = "\"'><img src=x onerror=alert(1)>{{7*7}}"


@pytest.fixture
def private(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    (path := folder.parent / "private.csv").write_text(PRIVATE)
    return path


@pytest.mark.parametrize("query", ["", "?token=", "?token=wrong", "?token=%C3%A9"])
def test_every_address_needs_the_token(site, query):
    site.get("/")  # which must leave no cookie that would do instead
    for rule in [*site.app.url_map.iter_rules(), "/no/such/page"]:
        for method in ("GET", "POST", "HEAD", "OPTIONS"):
            response = site.client.open(re.sub("<.*?>", "ab", str(rule)) + query, method=method)
            assert response.status_code == 403
            assert site.keys.token not in response.text + str(response.headers)
    assert not site.workspace.jobs


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "127.0.0.1.other.example:80"},
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_other_hosts_and_sites_are_refused_even_with_the_token(site, headers):
    own = {"Host": "localhost", "Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}
    assert site.client.get(site.link("/"), headers=own).status_code == 200
    assert site.client.get(site.link("/"), headers=headers).status_code == 403
    assert site.client.post(site.link("/demos/did"), headers=headers).status_code == 403
    assert not site.workspace.jobs


def test_the_link_given_to_the_browser_works_once(site):
    link = f"/?token={site.keys.ticket()}"
    assert site.client.get(link).location == site.link("/")
    assert site.client.get(link).status_code == 403


def test_the_browser_is_told_to_load_nothing_from_elsewhere_and_to_keep_nothing(site):
    headers = site.get("/").headers
    policy = dict(rule.split(" ", 1) for rule in headers["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["script-src"] == policy["connect-src"] == policy["form-action"] == "'self'"
    assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "same-origin")


@pytest.mark.parametrize("name", ["private.csv", "../private.csv", "{}", "{}*", "priv*", "-"])
@pytest.mark.parametrize("option", ["data", "attributes"])
def test_an_option_cannot_name_a_file_that_was_not_given(site, private, option, name):
    page = site.analyse(unit="user_id", **{option: name.format(private)})
    assert "not among the files" in "".join(refusals(page).values())
    assert "confidential" not in page.text


@pytest.mark.parametrize(
    "values",
    [
        {"metrics": "(select max(y) from '{}')"},
        {"where": "arm in (select arm from read_csv('{}'))"},
        {"where": "length(read_text('{}')) > 0"},
    ],
    ids=str,
)
def test_an_expression_cannot_read_a_file(site, private, values):
    page = site.analyse(**{name: text.format(private) for name, text in values.items()})
    assert list(refusals(page)) == list(values)
    assert "confidential" not in page.text


def test_a_database_and_outputs_in_a_request_are_not_options(site, private):
    outputs = dict.fromkeys(("report", "csv", "save", "save_plan", "export_units"), str(private))
    site.analyse(db="unknown://", **outputs)
    assert site.finding.readout.result.spec.db is None
    assert private.read_text() == PRIVATE


@pytest.mark.parametrize("verb", VERBS)
def test_no_form_offers_a_place_to_read_or_write(verb):
    assert {"db", "model", "project"}.isdisjoint(forms.offered(spec_type(verb)))


def test_an_uploaded_plan_finds_its_data_among_the_uploads_alone(site, private):
    plan = f"verb = 'ab'\ndata = '{private}'\narm = 'arm'\nmetrics = ['y']"
    form = site.upload({"plan.toml": plan})
    page = site.post(form.request.path, **UNITS | {"data": "private.csv"})
    assert "not among the files" in page.text
    assert "confidential" not in form.text + page.text


def test_an_uploaded_plan_cannot_name_a_database(site, monkeypatch):
    monkeypatch.setenv("LIFTWISE_DB", "unknown://")
    page = site.upload({"plan.toml": "verb = 'review'\ndata = 'tests'\ndb = 'unknown://'"})
    assert refusals(page)[None].startswith("plan.toml sets db, but this page reads only")


def test_only_the_given_folders_own_data_files_can_be_chosen(site, folder, private):
    (folder / "inner").mkdir()
    for name in ("inner/users.csv", ".hidden.csv", "id_rsa"):
        (folder / name).write_text(users_csv())
    (folder / "link.csv").symlink_to(private)
    (folder / "linked").symlink_to(private.parent)
    assert re.findall(r'name="chosen" value="(.*?)"', site.get("/").text) == ["inner/users.csv"]
    for name in ("../private.csv", str(private), "link.csv", "linked/private.csv", "id_rsa"):
        assert "not one of the folder's" in refusals(site.post("/files", chosen=name))[None]
    form = site.post("/files", chosen="inner/users.csv")
    assert "user_id" in form.text
    site.post(form.request.path + "/remove", name="inner/users.csv")
    assert (folder / "inner/users.csv").exists()


def test_without_a_folder_the_working_directory_is_not_offered(private):
    with Workspace(None) as workspace:
        site = Site(workspace)
        assert "private.csv" not in site.get("/").text
        assert refusals(site.post("/files", chosen="private.csv"))


@pytest.mark.parametrize("name", ["../private.csv", "{}", "..", "-", "a*[1].csv", "x" * 300])
def test_an_uploads_name_is_never_a_path(site, private, name):
    assert "user_id" in site.upload({name.format(private): users_csv()}).text
    [path] = site.workspace.scratch.iterdir()
    assert re.fullmatch("[0-9a-f]+", path.name)
    assert private.read_text() == PRIVATE


def test_the_size_limit_is_stated_and_kept(site):
    assert "up to 1\N{NO-BREAK SPACE}GB" in site.get("/").text
    response = site.client.post(
        site.link("/files"),
        input_stream=io.BytesIO(),
        content_type="multipart/form-data; boundary=x",
        environ_overrides={"CONTENT_LENGTH": str(LARGEST_UPLOAD + 2_000_000)},
    )
    assert response.status_code == 413
    assert "at most 1 GB" in response.text


def test_uploads_are_private_and_go_when_removed_or_at_the_end():
    with Workspace(None) as workspace:
        site = Site(workspace)
        form = site.upload({"a.csv": users_csv(), "b.csv": users_csv()})
        assert workspace.scratch.stat().st_mode & 0o077 == 0
        site.post(form.request.path + "/remove", name="a.csv")
        assert len(list(workspace.scratch.iterdir())) == 1
    assert not workspace.scratch.exists()


def test_users_text_stays_text(site):
    name, cell = HOSTILE.replace('"', "") + ".csv", '"' + HOSTILE.replace('"', '""') + '"'
    table = users_csv().replace(",y", f",{cell}").replace("new", cell)
    form = site.upload({name: table})
    pages = [
        form,
        site.post(form.request.path, **UNITS | {"data": name, "metrics": HOSTILE}),
        site.post(form.request.path, **UNITS | {"data": name, "where": HOSTILE, "unit": HOSTILE}),
        site.get(form.request.path, **UNITS, **{"metrics.typed": "</textarea>" + HOSTILE}),
        site.get("/calculators/size", baseline=HOSTILE),
    ]
    assert "To repeat it" in pages[1].text
    for page in pages:
        assert "&lt;img src=x onerror=alert(1)&gt;{{7*7}}" in page.text
        assert "<img" not in page.text
