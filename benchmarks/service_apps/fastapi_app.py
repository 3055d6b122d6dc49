"""Sync and async routes with pydantic models, which keep nothing."""

import asyncio
import os

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel, PositiveInt

app = FastAPI()

if os.environ["PLANTED"]:
    import planted

    app.add_middleware(planted.asgi_middleware)


class Item(BaseModel):
    number: int
    name: str
    price: float


class Line(BaseModel):
    item: int
    quantity: PositiveInt


class Order(BaseModel):
    lines: list[Line]


def item(number):
    return Item(number=number, name=f"item {number}", price=number / 4)


@app.get("/items/{number}")
async def read_item(number: int) -> Item:
    if number >= 1000:
        raise HTTPException(404, f"no item {number}")
    return item(number)


@app.get("/items")
def list_items(limit: int) -> list[Item]:
    return [item(number) for number in range(limit)]


@app.post("/orders")
def place_order(order: Order) -> float:
    return sum(item(line.item).price * line.quantity for line in order.lines)


@app.post("/quotes")
async def quote(order: Order) -> list[Item]:
    await asyncio.sleep(0.05)
    return [item(line.item) for line in order.lines]
