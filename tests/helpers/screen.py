"""Driving the console in a browser."""

import re

from helpers.harness import wait_for

KEY = "a-key-for-this-test"
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation",
    (event) => console.error("Policy violation: " + event.violatedDirective))"""


class Screen:
    """A page, with every request it made and every complaint of the browser."""

    def __init__(self, context, server):
        self.server, self.origin = server, f"http://127.0.0.1:{server.port}/"
        self.page, self.requests, self.complaints = context.new_page(), [], []
        self.find = self.page.locator
        self.page.set_default_timeout(15_000)
        self.page.add_init_script(REPORT_VIOLATIONS)
        self.page.on("request", lambda request: self.requests.append(request))
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("console", self._logged)

    def _logged(self, message):
        # Chromium logs every refusal by the API, and tests provoke those.
        refusal = message.text.startswith("Failed to load") and "/api/" in message.location["url"]
        if message.type in ("error", "warning") and not refusal:
            self.complaints.append(message.text)

    def choose(self, model):
        self.find("#model").select_option(model)
        self.find(".identity", has_text=model).wait_for()

    def give_key(self, key=KEY):
        self.page.get_by_label("API key", exact=True).fill(key)
        self.page.keyboard.press("Enter")

    def field(self, name):
        return self.find(f'.field[data-feature="{name}"]')

    def input(self, name):
        return self.field(name).locator("input, select").first

    def submit(self):
        self.page.get_by_role("button", name="Calculate risk").click()

    def calculate(self):
        self.submit()
        self.find("#risks").wait_for()

    def calculate_example(self):
        self.find("#example").click()
        self.calculate()

    def posts(self):
        return [request for request in self.requests if request.method == "POST"]

    def api(self, model, operation="", **body):
        path = f"/api/v1/models/{model}/{operation}".rstrip("/")
        return self.server.call(path, body or None).json

    def hold(self, operation):
        """Delays the next such request. Gives the function that lets the page have its answer."""
        held = []
        self.page.route(re.compile(f"/{operation}"), lambda route: held.append(route), times=1)

        def release():
            wait_for(lambda: self.page.evaluate("true") and held)
            with self.page.expect_request_finished(lambda request: request == held[0].request):
                held[0].continue_()
            self.page.wait_for_timeout(250)

        return release

    def alter(self, operation, **members):
        def answer(route):
            route.fulfill(json=route.fetch().json() | members)

        self.page.route(re.compile(f"/{operation}"), answer)
