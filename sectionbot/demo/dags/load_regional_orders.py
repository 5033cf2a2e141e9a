"""A mapped task group loads one order file for each region."""

import random
from typing import Any

from airflow.sdk import DAG, Param, get_current_context, task, task_group

from sectionbot.demo.dags import files
from sectionbot.provider.operators import OnDemandSectionOperator

DAY = "{{ params.day }}"
REGIONS = ["amer", "apac", "emea"]


def name_instance(region: str) -> None:
    get_current_context()["region"] = region  # type: ignore[typeddict-unknown-key]


with DAG("load_regional_orders", doc_md=__doc__, params={"day": Param("2026-10-01", type="string", format="date")}):

    @task
    def collect_files(day: str) -> list[str]:
        for region in REGIONS:
            chance = random.Random(f"{day} {region}")
            orders = [{"order": f"{region}-{number}", "euros": chance.randint(10, 900)} for number in range(25)]
            files.write_csv(f"orders/{day}/incoming/{region}.csv", orders)
        # One region fails once, so that there is something to retry.
        files.write(f"orders/{day}/loaded/apac.lock", "left behind by a loader that crashed\n")
        return REGIONS

    @task(map_index_template="{{ region }}")
    def validate(day: str, region: str) -> None:
        name_instance(region)
        if any(int(order["euros"]) <= 0 for order in files.read_csv(f"orders/{day}/incoming/{region}.csv")):
            raise ValueError(f"{region} has an order without an amount")

    @task(map_index_template="{{ region }}")
    def load(day: str, region: str) -> None:
        name_instance(region)
        lock = files.ROOT / f"orders/{day}/loaded/{region}.lock"
        if lock.exists():
            lock.unlink()
            raise RuntimeError(f"{region} had a stale lock. It is removed now, so a retry will work.")
        files.write(f"orders/{day}/loaded/{region}.csv", files.read(f"orders/{day}/incoming/{region}.csv"))

    @task_group
    def load_region(region: Any) -> None:
        validate(DAY, region) >> load(DAY, region)

    @task
    def total(day: str) -> None:
        loaded = {region: files.read_csv(f"orders/{day}/loaded/{region}.csv") for region in REGIONS}
        euros = {region: sum(int(order["euros"]) for order in orders) for region, orders in loaded.items()}
        files.write_json(f"orders/{day}/totals.json", euros)

    gate = OnDemandSectionOperator(
        task_id="load_orders",
        label="Load the regional orders of {{ params.day }}",
        subject=DAY,
        details={"Regions": "{{ ti.xcom_pull(task_ids='collect_files') | join(', ') }}"},
    )

    regions = collect_files(DAY)
    regions >> gate >> load_region.expand(region=regions) >> total(DAY)
