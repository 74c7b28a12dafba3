"""The page without a browser or a socket: quick enough for every run of the tests."""

import html
import io
import re
from functools import cache

from jinja2 import BytecodeCache

from liftwise.web.app import create_app
from liftwise.web.guards import Keys
from liftwise.web.pages import with_values
from liftwise.web.workspace import Workspace
from tests.helpers import users

UNITS = {"ask": "units", "data": "users.csv", "arm": "arm", "metrics": "y"}


@cache
def users_csv():
    return users(200, lift=0.2).to_csv(index=False)


class _Compiled(BytecodeCache):
    """Each test has an app of its own, and compiling the templates is most of what one costs."""

    def __init__(self):
        self.kept = {}

    def load_bytecode(self, bucket):
        bucket.code = self.kept.get(bucket.checksum + bucket.key)

    def dump_bytecode(self, bucket):
        self.kept[bucket.checksum + bucket.key] = bucket.code


_COMPILED = _Compiled()


class Site:
    def __init__(self, workspace: Workspace):
        self.workspace, self.keys = workspace, Keys()
        self.app = create_app(workspace, self.keys)
        self.app.jinja_env.bytecode_cache = _COMPILED
        self.client = self.app.test_client()

    def link(self, path):
        return f"{path}?token={self.keys.token}"

    def get(self, path, **values):
        return self.client.get(with_values(self.link(path), values), follow_redirects=True)

    def post(self, path, **values):
        """Follows the job that it starts to its end."""
        response = self.client.post(self.link(path), data=values)
        if response.status_code != 303:
            return response
        for job in self.workspace.jobs.values():
            job.thread.join()
        return self.client.get(response.location, follow_redirects=True)

    def upload(self, files, path="/files"):
        contents = {n: c.encode() if isinstance(c, str) else c for n, c in files.items()}
        return self.post(path, files=[(io.BytesIO(c), name) for name, c in contents.items()])

    def analyse(self, files=None, **values):
        form = self.upload(files or {"users.csv": users_csv()})
        return self.post(form.request.path, **UNITS | values)

    @property
    def finding(self):
        return list(self.workspace.jobs.values())[-1].outcome


def text_of(response, opening):
    """The text of the first element whose opening tag holds this."""
    element = re.search(rf"<(\w+)[^>]*{opening}[^>]*>(.*?)</\1>", response.text, re.DOTALL)
    return html.unescape(re.sub("<[^>]+>", "", element[2])).strip()


def refusals(response):
    """By field, or under None for the page as a whole."""
    beside = re.findall(r'<p id="(\w+)-error"[^>]*>([^<]+)', response.text)
    above = re.findall(r'<p class="(?:notice refusal|error)"[^>]*>([^<]+)', response.text)
    return {name: html.unescape(text) for name, text in [*beside, *((None, t) for t in above)]}
