"""traffic.safetensors: each domain's full log, from which live signals are counted."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save

from recbole_xling.atomic.tables import append_table, read_table
from recbole_xling.formats.log import ClickLog
from recbole_xling.live.cascades import Cascades
from recbole_xling.live.traffic import Traffic
from recbole_xling.utils.ragged import Ragged

TRAFFIC_FILE, USER_IDS_FILE = "traffic.safetensors", "people.tsv"


class DomainTraffic(NamedTuple):
    traffic: Traffic
    article_rows: np.ndarray
    """The index in `traffic` of each of the domain's items in the atomic files."""
    user_rows: np.ndarray
    cascades: Cascades | None


def build_domain_traffic(full_log: ClickLog, split: ClickLog) -> DomainTraffic:
    """`split` is the part of `full_log` that the protocol kept."""
    traffic = Traffic.of(full_log, until=split.events["time"].max())
    return DomainTraffic(
        traffic,
        pd.Index(full_log.articles["id"]).get_indexer(split.articles["id"]),
        pd.Index(full_log.user_ids).get_indexer(split.user_ids),
        Cascades.from_log(full_log, traffic) if full_log.has_cascades else None,
    )


def write_traffic(directory: Path, domains: dict[str, DomainTraffic]) -> None:
    arrays: dict[str, np.ndarray] = {}
    for domain, (traffic, article_rows, user_rows, cascades) in domains.items():
        domain_arrays = {
            "times": traffic.times,
            "users": traffic.users,
            "lengths": traffic.shown.lengths,
            **traffic.shown.columns,
            "published": traffic.published,
            "has_impressions": np.array([traffic.has_impressions]),
            "article_rows": article_rows,
            "user_rows": user_rows,
        }
        if cascades and domain == "target":
            domain_arrays |= {"authors": cascades.authors, "follows": cascades.follows}
            append_table(directory / USER_IDS_FILE, {"raw_user_id:token": cascades.user_ids})
        arrays |= {
            f"{domain}.{name}": np.ascontiguousarray(array) for name, array in domain_arrays.items()
        }
    (directory / TRAFFIC_FILE).write_bytes(save(arrays))


def read_traffic(directory: Path) -> dict[str, DomainTraffic]:
    """Return the traffic by domain, with the source first."""
    arrays, domains = load_file(directory / TRAFFIC_FILE), {}
    for domain in ("source", "target"):
        domain_arrays = {
            key.partition(".")[2]: arrays[key] for key in arrays if key.startswith(domain)
        }
        if domain_arrays:
            columns = {
                name: domain_arrays[name]
                for name in ("article", "clicked", "parent")
                if name in domain_arrays
            }
            shown = Ragged(domain_arrays["lengths"], **columns)
            has_impressions = bool(domain_arrays["has_impressions"][0])
            traffic = Traffic(
                domain_arrays["times"],
                domain_arrays["users"],
                shown,
                domain_arrays["published"],
                has_impressions,
            )
            cascades = None
            if "authors" in domain_arrays:
                user_ids = read_table(directory / USER_IDS_FILE, {"raw_user_id": str})[
                    "raw_user_id"
                ]
                cascades = Cascades(
                    traffic, user_ids.to_numpy(), domain_arrays["authors"], domain_arrays["follows"]
                )
            domains[domain] = DomainTraffic(
                traffic, domain_arrays["article_rows"], domain_arrays["user_rows"], cascades
            )
    return domains
