# An image of the alsoliked command. See "Containers" in docs/deployment.md.
FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /opt/source/
COPY src /opt/source/src
RUN python -m pip install --no-cache-dir "/opt/source[cloud,sql]"
RUN useradd --uid 10001 --create-home --home-dir /var/lib/alsoliked alsoliked

USER 10001
WORKDIR /var/lib/alsoliked
# Kernels are compiled for the processor that they run on, so the first start does that and the volume keeps them.
ENV NUMBA_CACHE_DIR=/var/lib/alsoliked/kernels
VOLUME /var/lib/alsoliked

EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=10m CMD ["python", "-c", \
    "from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["alsoliked"]
