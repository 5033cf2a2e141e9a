"""A runbook without a marker, which people start from Slack with its own parameters."""

from typing import Any

from airflow.sdk import DAG, Param, task

from sectionbot.demo.dags import files

PARAMS = {
    "shop": Param("de", enum=["de", "fr", "uk"], title="Shop"),
    "shards": Param(4, type="integer", minimum=1, maximum=16, title="Shards", description="More shards build faster."),
}

with DAG("rebuild_search_index", description="Builds a shop's search index afresh.", doc_md=__doc__, params=PARAMS):

    @task
    def build(params: Any = None) -> None:
        files.write_json(f"search/{params['shop']}/next.json", {"shards": params["shards"]})

    @task
    def switch_over(params: Any = None) -> None:
        files.write(f"search/{params['shop']}/live.json", files.read(f"search/{params['shop']}/next.json"))

    build() >> switch_over()
