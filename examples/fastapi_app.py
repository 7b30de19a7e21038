"""A worker that lives as long as a FastAPI application, and a schedule that commits with a request's own rows.

uvicorn examples.fastapi_app:app
curl -X PUT localhost:8000/orders/7 && curl localhost:8000/orders/7
"""

import asyncio
import os
from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException, Response
from sqlalchemy import Column, Integer, MetaData, String, Table, select
from sqlalchemy.exc import IntegrityError

from bpmn_schedule import Scheduler, Simple, Task, Worker

scheduler = Scheduler(os.environ.get("BPMN_SCHEDULE_DB", "sqlite:///orders.db"))
orders = Table("orders", MetaData(), Column("id", Integer, primary_key=True), Column("state", String(20)))


def set_state(order, state):
    with scheduler.engine.begin() as connection:
        connection.execute(orders.update().where(orders.c.id == order).values(state=state))


@scheduler.task("confirm")
async def confirm(firing):
    # This runs on the application's event loop, so it can share its async clients, and must not block.
    await asyncio.to_thread(set_state, firing.data, "confirmed")


@asynccontextmanager
async def lifespan(app):
    orders.create(scheduler.engine, checkfirst=True)
    async with Worker(scheduler):
        yield


app = FastAPI(lifespan=lifespan)


@app.put("/orders/{order}", status_code=201)
def place(order: int):
    try:
        with scheduler.engine.begin() as connection:
            schedule = scheduler.create(Simple(), Task("confirm", order), connection=connection)
            connection.execute(orders.insert().values(id=order, state="placed"))
    except IntegrityError:
        raise HTTPException(409, "That order exists.") from None
    return {"schedule": schedule.id}


@app.get("/orders/{order}")
def show(order: int):
    with scheduler.engine.connect() as connection:
        return {"state": connection.scalar(select(orders.c.state).where(orders.c.id == order))}


@app.get("/health")
def health(response: Response):
    found = scheduler.health()
    response.status_code = 200 if found.ok else 503
    return found
