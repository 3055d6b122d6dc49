"""The generated project's production settings, with what it leaves to a deployment."""

import os

from mysite.settings import production

globals().update({name: value for name, value in vars(production).items() if name.isupper()})

SECRET_KEY = "only for a benchmark on loopback"
ALLOWED_HOSTS = ["127.0.0.1"]
# Each run has a copy, in its working folder.
production.DATABASES["default"]["NAME"] = os.path.abspath("db.sqlite3")
if os.environ["PLANTED"]:
    production.MIDDLEWARE.append("planted.django_middleware")
