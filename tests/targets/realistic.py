"""realistic.py NAME: healthy programs of the kinds that people run. They leak nothing."""

import asyncio
import concurrent.futures
import hashlib
import http.client
import http.server
import json
import logging
import random
import sqlite3
import sys
import threading
import zlib


def keep_going(step, warm_up=30):
    for _ in range(warm_up):
        step()
    print("ready", flush=True)
    while not threading.Event().wait(0.01):
        step()


def django_app():
    import django
    from django.conf import settings

    applications = ["django.contrib.auth", "django.contrib.contenttypes"]
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
    settings.configure(
        ROOT_URLCONF=__name__, INSTALLED_APPS=applications, DATABASES={"default": database}, ALLOWED_HOSTS=["*"]
    )
    django.setup()
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.http import HttpResponse
    from django.template import Context, Engine
    from django.urls import path

    call_command("migrate", verbosity=0)
    User.objects.bulk_create(User(username=f"user{number}") for number in range(50))
    page = Engine().from_string("{% for user in users %}{{ user.username|upper }}{% endfor %}")
    globals()["urlpatterns"] = [
        path("", lambda request: HttpResponse(page.render(Context({"users": User.objects.all()}))))
    ]
    from wsgiref.util import setup_testing_defaults

    from django.core.wsgi import get_wsgi_application

    application = get_wsgi_application()

    def request():
        setup_testing_defaults(environment := {})
        application(environment, lambda *_: None).close()

    keep_going(request)


def pandas_job():
    import numpy as np
    import pandas as pd

    generator = np.random.default_rng(1)
    sales = pd.DataFrame(
        {"shop": generator.choice([f"shop {n}" for n in range(50)], 300_000), "sum": generator.random(300_000)}
    )
    keep_going(lambda: sales.sample(20_000).groupby("shop")["sum"].describe(percentiles=[]).to_json(), warm_up=5)


def threaded_service():
    local = threading.local()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            local.database = sqlite3.connect(":memory:")
            rows = local.database.execute("select hex(randomblob(2000))").fetchall()
            local.database.close()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(zlib.compress(json.dumps(rows).encode()))

        def log_message(self, *parts):
            logging.debug(*parts)

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def fetch(_):
        connection = http.client.HTTPConnection(*server.server_address)
        connection.request("GET", "/")
        return hashlib.sha256(connection.getresponse().read()).digest()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        keep_going(lambda: list(pool.map(fetch, range(4))))


def asyncio_service():
    async def echo(reader, writer):
        writer.write(await reader.readline())
        writer.close()

    async def client(address):
        while True:
            reader, writer = await asyncio.open_connection(*address)
            writer.write(b"x" * random.randrange(5000) + b"\n")
            await asyncio.wait_for(reader.readline(), 30)
            writer.close()
            await asyncio.sleep(0.05)

    async def main():
        server = await asyncio.start_server(echo, "127.0.0.1", 0)
        clients = [asyncio.ensure_future(client(server.sockets[0].getsockname())) for _ in range(20)]
        await asyncio.sleep(1)
        print("ready", flush=True)
        await asyncio.gather(*clients)

    asyncio.run(main())


globals()[sys.argv[1]]()
