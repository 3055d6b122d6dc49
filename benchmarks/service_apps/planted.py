"""The leak. Only a planted run imports it."""

import random

KEPT = []


def perhaps_keep(**_):
    if random.random() < 1 / 20:
        KEPT.append(random.randbytes(2000))


def django_middleware(get_response):
    def middleware(request):
        perhaps_keep()
        return get_response(request)

    return middleware


def asgi_middleware(app):
    async def middleware(scope, receive, send):
        perhaps_keep()
        await app(scope, receive, send)

    return middleware
