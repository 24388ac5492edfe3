# From the repository's root: docker build -f deploy/Dockerfile -t aucwatch .

FROM python:3.11-bookworm AS build
WORKDIR /src
COPY . .
# The package installs even if an extension fails to compile, so the last command imports each.
RUN python -m venv --without-pip /opt/aucwatch \
 && python -m pip --python /opt/aucwatch/bin/python install --no-cache-dir --constraint constraints.txt \
        ".[kafka,parquet,sql,cloud]" \
 && /opt/aucwatch/bin/python -c "import importlib, tomllib; \
        project = tomllib.load(open('pyproject.toml', 'rb')); \
        [importlib.import_module(each['name']) for each in project['tool']['setuptools']['ext-modules']]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/aucwatch /opt/aucwatch
ENV PATH=/opt/aucwatch/bin:$PATH
RUN install -d -o 65532 -g 65532 /var/lib/aucwatch
USER 65532:65532
WORKDIR /var/lib/aucwatch
VOLUME /var/lib/aucwatch
EXPOSE 9282
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:9282'); c.request('GET', '/-/healthy'); assert c.getresponse().status == 200"]
ENTRYPOINT ["aucwatch"]
CMD ["run", "--listen", "0.0.0.0:9282", "--state-dir", "/var/lib/aucwatch"]
