"""Speed, memory and accuracy, beside transformers. Run them with nothing else running."""

import os
import sys

# No peer may report on its use. Without this module OpenVINO takes a silent stand-in.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
sys.modules["openvino_telemetry"] = None
