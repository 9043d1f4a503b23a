"""SeaweedFS as S3, with one bucket. Clients get every setting explicitly, so that none looks for a cloud."""

import json
import os
from pathlib import Path

from pyarrow import fs

from tests.servers.process import Server, free_port, listening, program

PARTS = ("master", "volume", "filer", "s3")
BUCKET = "memories"
ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-key"

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def s3_server(folder):
    """Its `url` is the bucket's, `options` are LanceDB's storage_options, and `files` lists and reads objects."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
    identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {f"{part}.port{kind}": free_port() for part in PARTS for kind in ("", ".grpc")}
    weed = program("weed")
    command = [weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.raftHashicorp", "-master.electionTimeout=500ms", "-master.volumeSizeLimitMB=1024"]
    command += ["-volume.max=100", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", *(f"-{name}={at}" for name, at in ports.items())]
    endpoint = f"127.0.0.1:{ports['s3.port']}"

    def ready():
        if not listening(ports["s3.port"]):
            return False
        files = fs.S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region="us-east-1",
            endpoint_override=endpoint,
            scheme="http",
            allow_bucket_creation=True,
            request_timeout=60,
        )
        try:
            files.create_dir(BUCKET)
            # The first write makes a volume, and the master then holds up the next until it is 15 s old.
            for name in ("first", "second"):
                with files.open_output_stream(f"{BUCKET}/{name}") as probe:
                    probe.write(b"ready")
        except OSError:
            return False
        server.files = files
        return True

    server = Server(command, folder, f"s3://{BUCKET}", ready)
    server.options = {
        "endpoint": f"http://{endpoint}",
        "region": "us-east-1",
        "allow_http": "true",
        "aws_access_key_id": ACCESS_KEY,
        "aws_secret_access_key": SECRET_KEY,
    }
    return server
