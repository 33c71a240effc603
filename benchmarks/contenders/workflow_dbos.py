"""A workflow of `steps` steps in DBOS."""

from dbos import DBOS


def prepare(store, add):
    url = store if "://" in store else f"sqlite:///{store}"
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    step = DBOS.step()(add)

    @DBOS.workflow()
    def count(steps):
        total = 0
        for _ in range(steps):
            total = step(total, 1)
        return total

    DBOS.launch()
    return count
