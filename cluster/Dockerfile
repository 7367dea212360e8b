# One image for every node. From the root of the checkout:
#   docker build --platform linux/amd64 --file cluster/Dockerfile --tag registry.example.com/langview:0.1.0 .
# Ray's own image for language models has vLLM, torch and CUDA 13 that fit each other. GPUs need driver 580 or later.
ARG BASE=rayproject/ray-llm:2.61.0-py312-cu130
FROM ${BASE}

COPY --chown=ray:users pyproject.toml README.md /tmp/langview/
COPY --chown=ray:users langview /tmp/langview/langview
# The constraints make the build fail before it would replace one of those.
# boto3 is for the autoscaler on AWS, and is named so that it keeps in step with the botocore that s3fs needs.
RUN pip list --format=freeze | grep -E '^(ray|vllm|torch)==' > /tmp/langview/base.txt \
    && pip install --no-cache-dir --constraint /tmp/langview/base.txt "/tmp/langview[vllm]" boto3 \
    && rm -rf /tmp/langview

# Java, WordNet, spaCy's English model and MediaPipe, for `evaluate`.
COPY --chown=ray:users scripts/install_metrics.py /tmp/
RUN python /tmp/install_metrics.py && rm /tmp/install_metrics.py

# For nodes with no network, --build-arg DOWNLOAD=gpu puts that preset's models in the image.
ARG DOWNLOAD=
RUN if [ -n "$DOWNLOAD" ]; then langview download --config "$DOWNLOAD"; fi

ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
# For the autoscaler: by default botocore asks for the machine's role once, and waits one second.
ENV AWS_METADATA_SERVICE_NUM_ATTEMPTS=5 AWS_METADATA_SERVICE_TIMEOUT=5
