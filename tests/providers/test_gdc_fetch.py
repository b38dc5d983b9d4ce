"""The downloader, against a mock of the GDC API on the loopback interface."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlparse

import pytest
from requests.adapters import Retry
from support_providers import cohort, column, values

from auditkit.errors import InputError, RefusedError
from auditkit_plugins.sources.gdc import Gdc, download, fetch

PROJECT = "ORGANOID-PANCREATIC"
PAGE = 2


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, mock = urlparse(self.path), self.server
        if mock.outages:
            mock.outages -= 1
            self.reply(503, b"")
        elif url.path == "/files":
            mock.queries.append({key: value for key, (value,) in parse_qs(url.query).items()})
            self.reply(200, mock.page(int(mock.queries[-1]["from"])))
        else:
            self.send_file(url.path.removeprefix("/data/"), self.headers["Range"])

    def send_file(self, file_id, wanted):
        mock = self.server
        mock.downloads.append((file_id, wanted))
        start = int(wanted[6:].split("-")[0]) if wanted and mock.ranges else 0
        cut = mock.cuts.pop(file_id, None)
        self.reply(206 if start else 200, mock.bodies[file_id][start:], cut)

    def reply(self, status, body, cut=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:cut])

    def log_message(self, *_):
        pass


class Mock(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.queries, self.downloads, self.cuts, self.outages, self.ranges = [], [], {}, 0, True
        text = "gene_id\tgene_name\ttpm_unstranded\nENSG00000136997.21\tMYC\t{}\n"
        self.bodies = {f"id{n}": text.format(2**n - 1).encode() for n in range(5)}
        self.hits = [
            {
                "file_id": file_id,
                "file_name": f"{n}.rna_seq.augmented_star_gene_counts.tsv",
                "md5sum": hashlib.md5(body).hexdigest(),
                "file_size": len(body),
                "cases": [
                    {
                        "submitter_id": str(n // 2),
                        "samples": [{"submitter_id": f"S{n}", "tissue_type": "Tumor"}],
                    }
                ],
            }
            for n, (file_id, body) in enumerate(self.bodies.items())
        ]
        self.total = len(self.hits)

    def page(self, start):
        data = {"hits": self.hits[start : start + PAGE], "pagination": {"total": self.total}}
        return json.dumps({"data": data}).encode()


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "RETRIES", Retry.new(download.RETRIES, backoff_factor=0))
    with Mock() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def place(folder, mock, number, suffix=""):
    hit = mock.hits[number]
    (folder / hit["file_id"]).mkdir(exist_ok=True)
    return folder / hit["file_id"] / (hit["file_name"] + suffix)


def test_every_page_is_fetched_and_the_source_reads_the_result(mock, tmp_path):
    paths = fetch(PROJECT, tmp_path, mock.url)
    assert len(paths) == 6
    assert [query["from"] for query in mock.queries] == ["0", "2", "4"]
    terms = [term["content"] for term in json.loads(mock.queries[0]["filters"])["content"]]
    assert {"field": "access", "value": ["open"]} in terms
    assert {"field": "cases.project.project_id", "value": [PROJECT]} in terms
    gdc = cohort(Gdc, tmp_path)
    assert values(gdc, "MYC (ENSG00000136997)") == {f"S{n}": n for n in range(5)}
    assert list(column(gdc, "group").values()) == ["0", "0", "1", "1", "2"]


def test_a_second_run_fetches_only_what_is_damaged(mock, tmp_path):
    fetch(PROJECT, tmp_path, mock.url)
    place(tmp_path, mock, 3).write_bytes(mock.bodies["id2"])
    mock.downloads.clear()
    fetch(PROJECT, tmp_path, mock.url)
    assert mock.downloads == [("id3", None)]
    assert place(tmp_path, mock, 3).read_bytes() == mock.bodies["id3"]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_partial_file_is_resumed_whether_or_not_the_server_honours_ranges(mock, tmp_path, ranges):
    mock.ranges, body = ranges, mock.bodies["id1"]
    place(tmp_path, mock, 1, ".partial").write_bytes(body[:20])
    fetch(PROJECT, tmp_path, mock.url)
    assert [r for file, r in mock.downloads if file == "id1"] == [f"bytes=20-{len(body) - 1}"]
    assert place(tmp_path, mock, 1).read_bytes() == body
    assert not list(tmp_path.rglob("*.partial"))


def test_outages_a_dropped_connection_and_a_wrong_partial_file_are_survived(mock, tmp_path):
    mock.outages, mock.cuts = 2, {"id0": 10}
    place(tmp_path, mock, 1, ".partial").write_bytes(b"something else")
    paths = fetch(PROJECT, tmp_path, mock.url)
    assert [path.read_bytes() for path in paths[:-1]] == list(mock.bodies.values())


def test_a_wrong_checksum_leaves_neither_the_file_nor_a_sheet(mock, tmp_path):
    mock.bodies["id2"] = mock.bodies["id1"]
    with pytest.raises(RefusedError, match="MD5"):
        fetch(PROJECT, tmp_path, mock.url)
    assert sorted(path.name[0] for path in tmp_path.rglob("*") if path.is_file()) == ["0", "1"]


@pytest.mark.parametrize("field", ["file_id", "file_name"])
@pytest.mark.parametrize("name", ["../outside", "..", "a\\b", "a\n"])
def test_a_name_that_is_no_plain_file_name_is_refused(mock, tmp_path, field, name):
    mock.hits[4][field] = name
    with pytest.raises(InputError, match=field):
        fetch(PROJECT, tmp_path / "inside", mock.url)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda mock: mock.hits.pop(), "do not add up"),
        (lambda mock: mock.hits[2].update(mock.hits[0]), "do not add up"),
        (lambda mock: vars(mock).update(hits=[], total=0), "no open STAR count file"),
        (lambda mock: vars(mock).update(page=lambda _: b"<html>"), "did not answer as the GDC"),
        (lambda mock: vars(mock).update(outages=99), "Could not fetch"),
        (lambda mock: mock.hits[0]["cases"][0].update(submitter_id="=1+1"), "submitter_id"),
    ],
)
def test_an_incomplete_or_strange_listing_is_refused(mock, tmp_path, change, message):
    change(mock)
    with pytest.raises(InputError, match=message):
        fetch(PROJECT, tmp_path, mock.url)
    assert not mock.downloads


def test_a_controlled_file_is_not_requested(mock, tmp_path):
    mock.hits[0]["access"] = "controlled"
    assert len(fetch(PROJECT, tmp_path, mock.url)) == 5
    assert ("id0", None) not in mock.downloads


def test_a_bad_project_id_or_folder_is_named(mock, tmp_path):
    with pytest.raises(InputError, match="no GDC project id"):
        fetch("two words", tmp_path, mock.url)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Could not write"):
        fetch(PROJECT, tmp_path / "file", mock.url)


def test_the_outside_sample_pages_give_the_sample_files(mock, tmp_path, shared):
    folder = shared / "formats/samples/gdc"
    mock.page = lambda start: (folder / f"api/files_page{start // 2 + 1}.json").read_bytes()
    mock.bodies = {path.parent.name: path.read_bytes() for path in folder.glob("0*/*.tsv")}
    fetch(PROJECT, tmp_path, mock.url)
    conditions = column(cohort(Gdc, tmp_path), "condition")
    assert conditions == {"S901": "Tumor", "S902": "Tumor", "S903": "Normal"}
