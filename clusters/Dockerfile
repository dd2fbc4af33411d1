# The image for kuberay.yaml. From the project's directory:
#   pip wheel --no-deps -w dist .
#   docker build -f clusters/Dockerfile -t REGISTRY/raysearch:0.1.0 .
FROM python:3.12-slim-bookworm

# KubeRay's health probes call wget.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

# Never install by the bare name: "raysearch" on PyPI is another project.
COPY dist/raysearch-*.whl /wheels/
RUN pip install --no-cache-dir "ray[default]==2.61.0" /wheels/raysearch-*.whl \
    && useradd --uid 1000 --create-home ray

# Ray reports once even with statistics off, unless it has no address to report to.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=""
USER 1000
WORKDIR /home/ray
COPY --chown=1000 experiments experiments
