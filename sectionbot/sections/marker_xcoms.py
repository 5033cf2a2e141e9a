"""Reads and writes the XComs on a marker, in which all of a section's records are kept."""

from typing import Any

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.sections.address import MarkerAddress


async def read_record(client: AirflowClient, address: MarkerAddress, key: str) -> Any | None:
    return await client.xcom(address.dag_id, address.run_id, address.task_id, key, address.map_index)


async def create_record(client: AirflowClient, address: MarkerAddress, key: str, value: Any) -> None:
    await client.create_xcom(address.dag_id, address.run_id, address.task_id, key, value, address.map_index)


async def replace_record(client: AirflowClient, address: MarkerAddress, key: str, value: Any) -> None:
    await client.replace_xcom(address.dag_id, address.run_id, address.task_id, key, value, address.map_index)


async def delete_record(client: AirflowClient, address: MarkerAddress, key: str) -> bool:
    """Returns whether there was one."""
    return await client.delete_xcom(address.dag_id, address.run_id, address.task_id, key, address.map_index)
