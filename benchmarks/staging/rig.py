"""The benchmark's world: nginx as the Hub, MinIO as the store, and caps on the links to both."""

import hashlib
import json
import os
import random
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

from corral.spec.weight_sets import WeightFile, WeightSet
from tests.fixtures.minio import CREDENTIALS, Bucket, MinioServer
from tests.programs import program, wait_until

MIB = 2**20
HUB_PORT, FILES_PORT, STORE_PORT = 8001, 8002, 9000  # Free, since the network is our own.
HUB, FILES = f"http://127.0.0.1:{HUB_PORT}", f"http://127.0.0.1:{FILES_PORT}"
COMMIT, BUCKET = "0" * 40, "bench"

NGINX = """
daemon off; master_process off; user root; pid nginx.pid; error_log stderr;
events {{}}
http {{
    sendfile on; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .; access_log off; log_format sent '$uri $body_bytes_sent';
    server {{
        listen 127.0.0.1:{hub_port};
        location /api/ {{ root .; }}
        location ~ ^/(.+)/resolve/\\w+/(.+)$ {{ return 302 {files}/$1/$2?range=$http_range; }}
    }}
    server {{
        listen 127.0.0.1:{files_port}; root files; autoindex on; access_log sent.log sent;
        # As on the Hub, a link that was resolved with a Range serves no other.
        set $signed $arg_range;
        if ($signed = "") {{ set $signed $http_range; }}
        if ($signed != $http_range) {{ return 403; }}
    }}
}}
"""


@dataclass(frozen=True)
class Model:
    repo: str
    sizes: dict
    uri: str
    """Where `corral stage` puts it."""

    @property
    def size(self):
        return sum(self.sizes.values())


class Hub:
    def __init__(self, folder):
        self.folder = folder

    def publish(self, repo, shards, size, sparse=False):
        """Random bytes; or if `sparse`, zeros that take no disk, for when speed is not measured."""
        root = self.folder / "files" / repo
        root.mkdir(parents=True)
        names = [f"model-{n:05}-of-{shards:05}.safetensors" for n in range(1, shards + 1)]
        index = {"weight_map": dict(zip(names, names, strict=True))}
        hashes = {}
        for name in names:
            if sparse and hashes:
                (root / name).hardlink_to(root / names[0])
                hashes[name] = hashes[names[0]]
            else:
                hashes[name] = _fill(root / name, size // shards, sparse)
        for name, document in {"config.json": {}, "model.safetensors.index.json": index}.items():
            (root / name).write_text(json.dumps(document))
            hashes[name] = hashlib.sha256((root / name).read_bytes()).hexdigest()
        sizes = {name: (root / name).stat().st_size for name in hashes}
        listing = [
            {"type": "file", "path": name, "size": size, "lfs": {"oid": hashes[name]}}
            for name, size in sizes.items()
        ]
        for path, answer in {"revision/main": {"sha": COMMIT}, f"tree/{COMMIT}": listing}.items():
            target = self.folder / "api/models" / repo / path
            target.parent.mkdir(parents=True)
            target.write_text(json.dumps(answer))
        files = [
            WeightFile(name=name, size=size, algorithm="sha256", hash=hashes[name])
            for name, size in sizes.items()
        ]
        digest = WeightSet(repo=repo, commit=COMMIT, files=files).digest
        return Model(repo, sizes, f"s3://{BUCKET}/standalone/weights/{digest}/")

    def weights_bytes_sent(self):
        lines = map(str.split, (self.folder / "sent.log").read_text().splitlines())
        return sum(int(size) for path, size in lines if path.endswith(".safetensors"))


def _fill(path, size, sparse):
    digest = hashlib.sha256()
    block = bytes(MIB) if sparse else random.Random(path.name).randbytes(MIB)
    with path.open("wb") as file:
        for _ in range(size // MIB):
            digest.update(block)
            if not sparse:
                file.write(block)
        file.truncate(size // MIB * MIB)
    return digest.hexdigest()


@contextmanager
def running_hub(folder):
    config = NGINX.format(hub_port=HUB_PORT, files_port=FILES_PORT, files=FILES)
    (folder / "nginx.conf").write_text(config)
    nginx = program("nginx", "nginx").parent.parent / "sbin/nginx"
    server = subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    try:
        wait_until((folder / "nginx.pid").exists)
        yield Hub(folder)
    finally:
        server.kill()
        server.wait()


@contextmanager
def empty_bucket(folder):
    """A new MinIO each time, since it keeps deleted objects for a while."""
    server = MinioServer(folder / "minio", STORE_PORT)
    server.start()
    try:
        bucket = Bucket(server.endpoint, BUCKET)
        bucket.client.create_bucket(Bucket=bucket.name)
        yield bucket
    finally:
        server.stop()
        shutil.rmtree(server.folder)


@contextmanager
def capped_links(bytes_per_second):
    """Each link gets this rate of its own: from the Hub's files, to the store, and from it."""
    _tc("qdisc add dev lo root handle 1: htb")
    ports = f"sport {FILES_PORT}", f"dport {STORE_PORT}", f"sport {STORE_PORT}"
    for number, port in enumerate(ports, 1):
        rate = f"rate {bytes_per_second * 8}bit burst 1m cburst 1m quantum 65536"
        _tc(f"class add dev lo parent 1: classid 1:{number} htb {rate}")
        _tc(f"filter add dev lo parent 1: protocol ip u32 match ip {port} 0xffff flowid 1:{number}")
    try:
        yield
    finally:
        _tc("qdisc del dev lo root")


def _tc(arguments):
    subprocess.run(["tc", *arguments.split()], check=True)


def environment(folder):
    """Nothing of the caller's own: no proxy, profile, token or certificate bundle."""
    return CREDENTIALS | {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "HF_ENDPOINT": HUB,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{STORE_PORT}",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
