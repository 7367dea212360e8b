# One image for every node. From the root of the checkout:
#   docker build --file cluster/Dockerfile --tag registry.example.com/langview:0.1.0 .
ARG BASE=rayproject/ray:2.61.0-py311-gpu
FROM ${BASE}

COPY --chown=ray:users pyproject.toml README.md /tmp/langview/
COPY --chown=ray:users langview /tmp/langview/langview
# boto3 is for the autoscaler on AWS.
RUN pip install --no-cache-dir "/tmp/langview[vllm]" boto3 && rm -rf /tmp/langview

# For nodes with no network, --build-arg DOWNLOAD=gpu puts that preset's models in the image.
ARG DOWNLOAD=
RUN if [ -n "$DOWNLOAD" ]; then langview download --config "$DOWNLOAD"; fi

ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
