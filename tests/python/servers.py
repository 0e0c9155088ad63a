"""nginx and MinIO on loopback, and an environment in which nothing else can be reached."""

import os
import shutil
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KEY_ID, SECRET = "made-up-key-id", "made/up+secret=0123456789"
REGION = "eu-test-1"

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
_PATH = os.pathsep.join([str(_CACHE / "feedline/servers/bin"), os.environ["PATH"], "/usr/sbin"])
NGINX, MINIO = shutil.which("nginx", path=_PATH), shutil.which("minio", path=_PATH)


def isolated_environment(folder):
    """Variables to set, or with None to unset, so that no credentials, proxy or cache of the user's
    is used. The endpoint is no URL, so an s3:// path is refused until a test names its server."""
    names = [
        name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")
    ]
    return {
        **dict.fromkeys(names),
        "AWS_ENDPOINT_URL": "none in tests",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "aws-credentials"),
        "XDG_CACHE_HOME": str(folder / "cache"),
    }


def s3_environment(url):
    """With these too, s3:// URLs lead to a Minio at that address, or to a proxy before it."""
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_REGION": REGION,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }


def set_environment(variables):
    for name, value in variables.items():
        os.environ.pop(name, None) if value is None else os.environ.update({name: value})


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def _start(self, command, log, health, environment=None):
        self.url = f"http://127.0.0.1:{self.port}"
        with log.open("w") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + 90
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                direct.open(self.url + health, timeout=5).close()
                return
            except OSError:
                time.sleep(0.05)
        self.close()
        raise RuntimeError(f"{command[0]} did not start: {log.read_text()}")

    def close(self):
        self.process.kill()
        self.process.wait()


class Nginx(Server):
    """Serves `root`. With `tls`, also over HTTPS, with a `certificate` that it signs itself."""

    def __init__(self, root, folder, tls=False):
        self.root, self.port, secure = root, free_port(), ""
        if tls:
            self.certificate, key, port = (
                folder / "certificate.pem",
                folder / "key.pem",
                free_port(),
            )
            command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
            names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
            files = ["-keyout", key, "-out", self.certificate]
            subprocess.run(
                [*command.split(), *names.split(), *files], check=True, capture_output=True
            )
            self.secure_url = f"https://127.0.0.1:{port}"
            secure = f"""listen 127.0.0.1:{port} ssl;
                ssl_certificate {self.certificate}; ssl_certificate_key {key};"""
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {folder}/nginx.pid;
            events {{ worker_connections 4096; }}
            http {{
                access_log off; sendfile on; keepalive_requests 1000000;
                {" ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)}
                server {{
                    listen 127.0.0.1:{self.port} backlog=2048; {secure}
                    root {root};
                    location = /health {{ return 200; }}
                    location /downgrade/ {{ return 302 http://127.0.0.1:{self.port}/; }}
                }}
            }}""")
        command = [NGINX, "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
        self._start(command, folder / "nginx.log", "/health")


class Minio(Server):
    def __init__(self, folder):
        self.port = free_port()
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_SITE_REGION": REGION,
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_API_REQUESTS_MAX": "4096",
        }
        command = [MINIO, "server", "--quiet", f"--address=127.0.0.1:{self.port}", folder / "minio"]
        self._start(command, folder / "minio.log", "/minio/health/cluster", environment)
        self.s3, self.sts = self._client("s3"), self._client("sts")

    def _client(self, service):
        import boto3
        from botocore.config import Config

        return boto3.client(
            service,
            endpoint_url=self.url,
            region_name=REGION,
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=SECRET,
            config=Config(proxies={}, signature_version="s3v4" if service == "s3" else None),
        )

    def upload(self, folder, bucket):
        """Makes a bucket that is a copy of the folder."""

        def put(path):
            self.s3.put_object(
                Bucket=bucket, Key=str(path.relative_to(folder)), Body=path.read_bytes()
            )

        self.s3.create_bucket(Bucket=bucket)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(put, filter(Path.is_file, folder.rglob("*"))))
