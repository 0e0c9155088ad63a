from remote_fixtures import _isolated, minio, nginx, proxy_to, s3, site, web  # noqa: F401
