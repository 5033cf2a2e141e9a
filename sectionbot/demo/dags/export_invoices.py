"""An ordinary Dag without a marker, whose upload fails at its first try."""

from typing import Any

from airflow.sdk import DAG, Param, task

from sectionbot.demo.dags import files

DAY = "{{ params.day }}"

with DAG("export_invoices", doc_md=__doc__, params={"day": Param("2026-10-01", type="string", format="date")}):

    @task
    def collect(day: str) -> None:
        files.write_csv(f"invoices/{day}/invoices.csv", [{"invoice": f"{day}-{number}"} for number in range(1, 6)])

    @task
    def upload(day: str, ti: Any = None) -> None:
        if ti.try_number == 1:
            raise ConnectionError("The tax office's server did not answer. A retry will work.")
        files.write(f"invoices/{day}/uploaded.csv", files.read(f"invoices/{day}/invoices.csv"))

    @task
    def confirm(day: str) -> None:
        files.write_json(
            f"invoices/{day}/receipt.json", {"invoices": len(files.read_csv(f"invoices/{day}/uploaded.csv"))}
        )

    collect(DAY) >> upload(DAY) >> confirm(DAY)
