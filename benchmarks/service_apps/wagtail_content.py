"""Adds pages and an administrator to a new project."""

import django

django.setup()

from django.contrib.auth.models import User  # noqa: E402
from home.models import HomePage  # noqa: E402

home = HomePage.objects.get()
for topic in ("bread", "cheese", "fruit", "tea"):
    section = home.add_child(instance=HomePage(title=topic, slug=topic))
    for number in range(5):
        page = section.add_child(instance=HomePage(title=f"Notes on {topic}, part {number}", slug=f"part-{number}"))
        page.save_revision().publish()
User.objects.create_superuser("admin", password="admin")
