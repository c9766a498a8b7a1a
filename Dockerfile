FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/babelens && /opt/babelens/bin/pip install --no-cache-dir /source

FROM python:3.12-slim
COPY --from=build /opt/babelens /opt/babelens
RUN useradd --create-home --uid 1000 babelens && install -d -o babelens /data /cache
USER babelens
ENV PATH=/opt/babelens/bin:$PATH \
    BABELENS_HOME=/data \
    BABELENS_CACHE=/cache/babelens \
    HF_HOME=/cache/huggingface \
    BABELENS_HOST=0.0.0.0 \
    BABELENS_PORT=8642
VOLUME ["/data", "/cache"]
EXPOSE 8642
# The first start fetches and compiles the model.
HEALTHCHECK --start-period=10m CMD python -c "import http.client, os; \
c = http.client.HTTPConnection('127.0.0.1', int(os.environ['BABELENS_PORT']), timeout=5); \
c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"
ENTRYPOINT ["babelens"]
CMD ["serve"]
