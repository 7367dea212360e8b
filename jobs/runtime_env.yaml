# From the root of the checkout:
#   ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/label.py s3://BUCKET/work
#
# Every node runs the code of this checkout, with the packages of its own image (cluster/Dockerfile).
# Ray shows and logs this file. Keys belong in the nodes' environment, never here.
working_dir: .
excludes: [/.git, /.venv, /.tools, /docs, "*.mp4", "*.MP4", "*.mov", "*.MOV", "*.safetensors"]

# For a store other than AWS, where the nodes do not name it already:
# env_vars:
#   AWS_ENDPOINT_URL: https://s3.example.com
