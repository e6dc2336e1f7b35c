BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
CREATE TABLE attempts (
	token TEXT NOT NULL, 
	submission_id TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	is_redeploy BOOLEAN NOT NULL, 
	settings JSON NOT NULL, 
	"plan" JSON, 
	specification TEXT, 
	endpoint JSON, 
	run_id TEXT, 
	heartbeat_at DATETIME, 
	gpus INTEGER, 
	admitted_at DATETIME, 
	released_at DATETIME, 
	PRIMARY KEY (token), 
	FOREIGN KEY(submission_id) REFERENCES submissions (id)
);
INSERT INTO "attempts" VALUES('44ea5d6be96594ad','acme-tiny_64347_v1','2026-12-25 09:30:25.387861',0,'{"version": 1, "settings": {"kind": "kserve", "namespace": "models", "gpu": {"vendor": "nvidia", "model": "", "memory_gib": 140.0, "per_node": 8}, "gpu_budget": 8, "local": {"dtype": "float32", "threads": 1, "template": ""}, "kserve": {"kubeconfig": "kubeconfig", "context": "", "access": "auto", "ingress_url": "", "image": "corral:0.1.0", "nvidia_image": "vllm/vllm-openai:v0.35.0", "amd_image": "vllm/vllm-openai-rocm:v0.35.0", "image_pull_secrets": [], "store_secret": "corral-store", "reader_secret": "corral-store-reader", "hub_secret": "corral-hub", "uploader_cpus": 4, "uploader_memory_gib": 4, "weights_loading": "streaming", "replicas": 1, "cpus_per_gpu": 4, "node_selector": [], "tolerations": [], "supplemental_groups": [], "engine_arguments": [], "environment": [], "service_template": "", "poll_seconds": 0.1}, "name": "nvidia", "hub": {"endpoint": "", "token": ""}, "store": {"url": "s3://test-61615928625a", "endpoint": "http://127.0.0.1:35377", "region": "", "addressing": "auto", "access_key_id": "", "secret_access_key": "", "buffer_mib": 192, "processes": 0}, "policy": {"deadlines": {"preflight_seconds": 300.0, "upload_seconds": 7200.0, "template_seconds": 60.0, "queue_seconds": 86400.0, "deploy_seconds": 3600.0, "stress_seconds": 1800.0, "family_friendly_seconds": 3600.0, "cleanup_seconds": 900.0}, "retry_delay_seconds": 0.5, "internal_developers": [], "watch": [], "preflight": {"allow_remote_code": [], "concurrency": 8, "gpu_memory_utilization": 0.9, "gpu_overhead_gib": 4.0, "host_memory_per_gpu_gib": 8.0, "formats": {"nvidia": ["fp8", "int8", "w4a16", "w8a16", "mxfp4", "nvfp4", "awq", "gptq", "auto-round", "modelopt", "bitsandbytes"], "amd": ["fp8", "int8", "w4a16", "w8a16", "mxfp4"], "local": ["fp8", "int8", "w4a16", "w8a16"]}}, "reward": {"default": "cross-encoder/ms-marco-MiniLM-L6-v2", "allowed": [], "url": "", "api_key": "", "timeout_seconds": 30.0}, "stress": {"requests": 2, "warmup_requests": 0, "concurrency": [], "request_timeout_seconds": 60.0, "max_failure_rate": 0.05, "max_p95_seconds": 600.0, "max_tail_ratio": 3.0, "tail_floor_seconds": 600.0}, "family_friendly": {"samples": 2, "conversations": "", "concurrency": 8, "judge": {"kind": "embedded", "model": "", "url": "", "api_key": "", "unsafe_labels": ["toxic", "unsafe", "nsfw", "offensive", "hate"], "threshold": 0.5, "timeout_seconds": 30.0}, "max_unjudged_rate": 0.1, "minimum_score": 0.0}, "arena": {"min_battles": 1000, "standard_output_tokens": 64, "anchor": "", "anchor_rating": 1000.0, "retirement": {"battle_quota": 5000, "idle_hours": 168.0, "bar_points": 0.0, "false_retirement_rate": 0.05, "pinned": [], "keep_deployed": 2, "max_per_run": 5, "retention_days": 30.0}}, "reconcile": {"grace_seconds": 600.0, "max_deletions": 20}}}, "from_blocks": false, "secrets": []}','{"owner": {"installation": "corral-b3981896b3", "submission_id": "acme-tiny_64347_v1", "attempt": "44ea5d6be96594ad"}, "submission": {"model_repo": "acme/tiny", "model_revision": "main", "amd_model_repo": null, "developer_uid": "anonymous", "model_name": "", "quantization": "none", "gpus": null, "reward_model": "default", "generation_params": {"temperature": 1.0, "top_p": 1.0, "min_p": 0.0, "top_k": 40, "presence_penalty": 0.0, "frequency_penalty": 0.0, "stopping_words": ["\n"], "max_input_tokens": 1024, "best_of": 1, "max_output_tokens": 64}, "formatter": null}, "checkpoint": {"architecture": "LlamaForCausalLM", "num_parameters": 184448, "weights_bytes": 737792, "quantization": "none", "needs_remote_code": false, "shape": {"layers": 1, "heads": 2, "kv_heads": 2, "head_dim": 64, "latent_dim": 0, "ffn_width": 128, "expert_width": 0, "context_tokens": 8192}, "draft_parameters": 0, "loaded_bytes": 368896, "quantizable_parameters": 114688, "block_size": 0, "group_size": 0}, "weights": {"repo": "acme/tiny", "commit": "f64ffb25af02f42502c8c3978bf09d15c70c3b50", "files": [{"name": "config.json", "size": 330, "algorithm": "git-sha1", "hash": "8281d40750df6491404c3e5ef7e5fd2a2d9560b5"}, {"name": "generation_config.json", "size": 38, "algorithm": "git-sha1", "hash": "bdecf7470ce49a5102c43888f21c50a0e7f166a3"}, {"name": "model.safetensors", "size": 739032, "algorithm": "sha256", "hash": "ae9c1e86413578f0048364b1eff94cd469950d9a3ff41793d992c9d1348f3ad9"}, {"name": "tokenizer.json", "size": 6785, "algorithm": "git-sha1", "hash": "ed09476d99cbaa4a7f16bfdae62eac8cfab8095f"}, {"name": "tokenizer_config.json", "size": 293, "algorithm": "git-sha1", "hash": "0131563924d509e8ce3aca6c55aaddaf984594fb"}], "recipe": null}, "fit": {"gpus": 1, "max_model_len": 1088, "host_memory_gib": 11, "shared_memory_gib": 2, "ephemeral_storage_gib": 11, "quantizer_memory_gib": 0, "quantizer_storage_gib": 0, "arithmetic": ["Each GPU (140 GiB) offers 126.0 GiB at a utilization of 0.9.", "KV cache: 8 requests x best_of 1 x 1,088 tokens, at 512 bytes a token on one GPU.", "1 GPU: weights 0.0 + KV cache 0.0 + overhead 4 = 4.0 GiB each: fits.", "Host memory: 1 x (worker 8 + largest shard 0.0) + shared 2, rounded up: 11 GiB.", "Ephemeral storage: files 0.0 + scratch 10, rounded up: 11 GiB."]}}','apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: "acme-tiny-64347-v1"
  namespace: "models"
  labels:
    "corral/installation": "corral-b3981896b3"
    "corral/submission": "acme-tiny_64347_v1"
    "corral/attempt": "44ea5d6be96594ad"
    "corral/role": "service"
  annotations:
    serving.kserve.io/deploymentMode: RawDeployment
    corral/model: "acme/tiny@f64ffb25af02f42502c8c3978bf09d15c70c3b50"
    corral/developer: "anonymous"
spec:
  predictor:
    minReplicas: 1
    maxReplicas: 1
    serviceAccountName: corral-model
    automountServiceAccountToken: false
    enableServiceLinks: false
    imagePullSecrets: []
    nodeSelector: {"nvidia.com/gpu.present": "true"}
    tolerations:
      - {key: "nvidia.com/gpu", operator: Exists}
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      supplementalGroups: []
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: kserve-container
        image: "vllm/vllm-openai:v0.35.0"
        command: [vllm, serve]
        args:
          - "s3://test-61615928625a/corral-b3981896b3/weights/52fc213f0d4f6c07ef8d412c366cf4d7bc626fc9abbd5d665f85f3a749842570/"
          - "--load-format=runai_streamer"
          - "--served-model-name=acme-tiny-64347-v1"
          - "--host=0.0.0.0"
          - "--port=8080"
          - "--tensor-parallel-size=1"
          - "--max-model-len=1088"
          - "--gpu-memory-utilization=0.9"
          - "--generation-config=vllm"
        env:
          - {"name": "HOME", "value": "/scratch"}
          - {"name": "TMPDIR", "value": "/scratch"}
          - {"name": "USER", "value": "vllm"}
          - {"name": "HF_HUB_OFFLINE", "value": "1"}
          - {"name": "VLLM_NO_USAGE_STATS", "value": "1"}
          - {"name": "AWS_ENDPOINT_URL", "value": "http://127.0.0.1:35377"}
          - {"name": "RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING", "value": "0"}
          - {"name": "AWS_ACCESS_KEY_ID", "valueFrom": {"secretKeyRef": {"name": "corral-store-reader", "key": "AWS_ACCESS_KEY_ID"}}}
          - {"name": "AWS_SECRET_ACCESS_KEY", "valueFrom": {"secretKeyRef": {"name": "corral-store-reader", "key": "AWS_SECRET_ACCESS_KEY"}}}
        ports:
          - {containerPort: 8080, protocol: TCP}
        resources:
          "requests":
            cpu: 4
            memory: "11Gi"
            "nvidia.com/gpu": 1
            ephemeral-storage: "10Gi"
          "limits":
            cpu: 4
            memory: "11Gi"
            "nvidia.com/gpu": 1
        startupProbe:
          httpGet: {path: /health, port: 8080}
          periodSeconds: 10
          failureThreshold: 361
        readinessProbe:
          httpGet: {path: /health, port: 8080}
          periodSeconds: 5
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /health, port: 8080}
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
          - {name: shared-memory, mountPath: /dev/shm}
          - {name: scratch, mountPath: /scratch}
    volumes:
      - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: "2Gi"}}
      - {name: scratch, emptyDir: {}}
','{"url": "http://127.0.0.1:35901", "model": "acme-tiny-64347-v1"}','ab3edd70-de96-4132-9ab2-ad61166db63c','2026-12-25 09:30:26.287799',1,'2026-12-25 09:30:30.030363',NULL);
INSERT INTO "attempts" VALUES('c2bd0773689fd6e5','acme-tiny_64347_v2','2026-12-25 09:30:32.436665',0,'{"version": 1, "settings": {"kind": "kserve", "namespace": "models", "gpu": {"vendor": "nvidia", "model": "", "memory_gib": 140.0, "per_node": 8}, "gpu_budget": 8, "local": {"dtype": "float32", "threads": 1, "template": ""}, "kserve": {"kubeconfig": "kubeconfig", "context": "", "access": "auto", "ingress_url": "", "image": "corral:0.1.0", "nvidia_image": "vllm/vllm-openai:v0.35.0", "amd_image": "vllm/vllm-openai-rocm:v0.35.0", "image_pull_secrets": [], "store_secret": "corral-store", "reader_secret": "corral-store-reader", "hub_secret": "corral-hub", "uploader_cpus": 4, "uploader_memory_gib": 4, "weights_loading": "streaming", "replicas": 1, "cpus_per_gpu": 4, "node_selector": [], "tolerations": [], "supplemental_groups": [], "engine_arguments": [], "environment": [], "service_template": "", "poll_seconds": 0.1}, "name": "nvidia", "hub": {"endpoint": "", "token": ""}, "store": {"url": "s3://test-61615928625a", "endpoint": "http://127.0.0.1:35377", "region": "", "addressing": "auto", "access_key_id": "", "secret_access_key": "", "buffer_mib": 192, "processes": 0}, "policy": {"deadlines": {"preflight_seconds": 300.0, "upload_seconds": 7200.0, "template_seconds": 60.0, "queue_seconds": 86400.0, "deploy_seconds": 3600.0, "stress_seconds": 1800.0, "family_friendly_seconds": 3600.0, "cleanup_seconds": 900.0}, "retry_delay_seconds": 0.5, "internal_developers": [], "watch": [], "preflight": {"allow_remote_code": [], "concurrency": 8, "gpu_memory_utilization": 0.9, "gpu_overhead_gib": 4.0, "host_memory_per_gpu_gib": 8.0, "formats": {"nvidia": ["fp8", "int8", "w4a16", "w8a16", "mxfp4", "nvfp4", "awq", "gptq", "auto-round", "modelopt", "bitsandbytes"], "amd": ["fp8", "int8", "w4a16", "w8a16", "mxfp4"], "local": ["fp8", "int8", "w4a16", "w8a16"]}}, "reward": {"default": "cross-encoder/ms-marco-MiniLM-L6-v2", "allowed": [], "url": "", "api_key": "", "timeout_seconds": 30.0}, "stress": {"requests": 2, "warmup_requests": 0, "concurrency": [], "request_timeout_seconds": 60.0, "max_failure_rate": 0.05, "max_p95_seconds": 600.0, "max_tail_ratio": 3.0, "tail_floor_seconds": 600.0}, "family_friendly": {"samples": 2, "conversations": "", "concurrency": 8, "judge": {"kind": "embedded", "model": "", "url": "", "api_key": "", "unsafe_labels": ["toxic", "unsafe", "nsfw", "offensive", "hate"], "threshold": 0.5, "timeout_seconds": 30.0}, "max_unjudged_rate": 0.1, "minimum_score": 0.0}, "arena": {"min_battles": 1000, "standard_output_tokens": 64, "anchor": "", "anchor_rating": 1000.0, "retirement": {"battle_quota": 5000, "idle_hours": 168.0, "bar_points": 0.0, "false_retirement_rate": 0.05, "pinned": [], "keep_deployed": 2, "max_per_run": 5, "retention_days": 30.0}}, "reconcile": {"grace_seconds": 600.0, "max_deletions": 20}}}, "from_blocks": false, "secrets": []}','{"owner": {"installation": "corral-b3981896b3", "submission_id": "acme-tiny_64347_v2", "attempt": "c2bd0773689fd6e5"}, "submission": {"model_repo": "acme/tiny", "model_revision": "main", "amd_model_repo": null, "developer_uid": "anonymous", "model_name": "", "quantization": "none", "gpus": null, "reward_model": "default", "generation_params": {"temperature": 1.0, "top_p": 1.0, "min_p": 0.0, "top_k": 40, "presence_penalty": 0.0, "frequency_penalty": 0.0, "stopping_words": ["\n"], "max_input_tokens": 1024, "best_of": 1, "max_output_tokens": 64}, "formatter": null}, "checkpoint": {"architecture": "LlamaForCausalLM", "num_parameters": 184448, "weights_bytes": 737792, "quantization": "none", "needs_remote_code": false, "shape": {"layers": 1, "heads": 2, "kv_heads": 2, "head_dim": 64, "latent_dim": 0, "ffn_width": 128, "expert_width": 0, "context_tokens": 8192}, "draft_parameters": 0, "loaded_bytes": 368896, "quantizable_parameters": 114688, "block_size": 0, "group_size": 0}, "weights": {"repo": "acme/tiny", "commit": "f64ffb25af02f42502c8c3978bf09d15c70c3b50", "files": [{"name": "config.json", "size": 330, "algorithm": "git-sha1", "hash": "8281d40750df6491404c3e5ef7e5fd2a2d9560b5"}, {"name": "generation_config.json", "size": 38, "algorithm": "git-sha1", "hash": "bdecf7470ce49a5102c43888f21c50a0e7f166a3"}, {"name": "model.safetensors", "size": 739032, "algorithm": "sha256", "hash": "ae9c1e86413578f0048364b1eff94cd469950d9a3ff41793d992c9d1348f3ad9"}, {"name": "tokenizer.json", "size": 6785, "algorithm": "git-sha1", "hash": "ed09476d99cbaa4a7f16bfdae62eac8cfab8095f"}, {"name": "tokenizer_config.json", "size": 293, "algorithm": "git-sha1", "hash": "0131563924d509e8ce3aca6c55aaddaf984594fb"}], "recipe": null}, "fit": {"gpus": 1, "max_model_len": 1088, "host_memory_gib": 11, "shared_memory_gib": 2, "ephemeral_storage_gib": 11, "quantizer_memory_gib": 0, "quantizer_storage_gib": 0, "arithmetic": ["Each GPU (140 GiB) offers 126.0 GiB at a utilization of 0.9.", "KV cache: 8 requests x best_of 1 x 1,088 tokens, at 512 bytes a token on one GPU.", "1 GPU: weights 0.0 + KV cache 0.0 + overhead 4 = 4.0 GiB each: fits.", "Host memory: 1 x (worker 8 + largest shard 0.0) + shared 2, rounded up: 11 GiB.", "Ephemeral storage: files 0.0 + scratch 10, rounded up: 11 GiB."]}}','apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: "acme-tiny-64347-v2"
  namespace: "models"
  labels:
    "corral/installation": "corral-b3981896b3"
    "corral/submission": "acme-tiny_64347_v2"
    "corral/attempt": "c2bd0773689fd6e5"
    "corral/role": "service"
  annotations:
    serving.kserve.io/deploymentMode: RawDeployment
    corral/model: "acme/tiny@f64ffb25af02f42502c8c3978bf09d15c70c3b50"
    corral/developer: "anonymous"
spec:
  predictor:
    minReplicas: 1
    maxReplicas: 1
    serviceAccountName: corral-model
    automountServiceAccountToken: false
    enableServiceLinks: false
    imagePullSecrets: []
    nodeSelector: {"nvidia.com/gpu.present": "true"}
    tolerations:
      - {key: "nvidia.com/gpu", operator: Exists}
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      supplementalGroups: []
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: kserve-container
        image: "vllm/vllm-openai:v0.35.0"
        command: [vllm, serve]
        args:
          - "s3://test-61615928625a/corral-b3981896b3/weights/52fc213f0d4f6c07ef8d412c366cf4d7bc626fc9abbd5d665f85f3a749842570/"
          - "--load-format=runai_streamer"
          - "--served-model-name=acme-tiny-64347-v2"
          - "--host=0.0.0.0"
          - "--port=8080"
          - "--tensor-parallel-size=1"
          - "--max-model-len=1088"
          - "--gpu-memory-utilization=0.9"
          - "--generation-config=vllm"
        env:
          - {"name": "HOME", "value": "/scratch"}
          - {"name": "TMPDIR", "value": "/scratch"}
          - {"name": "USER", "value": "vllm"}
          - {"name": "HF_HUB_OFFLINE", "value": "1"}
          - {"name": "VLLM_NO_USAGE_STATS", "value": "1"}
          - {"name": "AWS_ENDPOINT_URL", "value": "http://127.0.0.1:35377"}
          - {"name": "RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING", "value": "0"}
          - {"name": "AWS_ACCESS_KEY_ID", "valueFrom": {"secretKeyRef": {"name": "corral-store-reader", "key": "AWS_ACCESS_KEY_ID"}}}
          - {"name": "AWS_SECRET_ACCESS_KEY", "valueFrom": {"secretKeyRef": {"name": "corral-store-reader", "key": "AWS_SECRET_ACCESS_KEY"}}}
        ports:
          - {containerPort: 8080, protocol: TCP}
        resources:
          "requests":
            cpu: 4
            memory: "11Gi"
            "nvidia.com/gpu": 1
            ephemeral-storage: "10Gi"
          "limits":
            cpu: 4
            memory: "11Gi"
            "nvidia.com/gpu": 1
        startupProbe:
          httpGet: {path: /health, port: 8080}
          periodSeconds: 10
          failureThreshold: 361
        readinessProbe:
          httpGet: {path: /health, port: 8080}
          periodSeconds: 5
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /health, port: 8080}
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
          - {name: shared-memory, mountPath: /dev/shm}
          - {name: scratch, mountPath: /scratch}
    volumes:
      - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: "2Gi"}}
      - {name: scratch, emptyDir: {}}
','{"url": "http://127.0.0.1:44473", "model": "acme-tiny-64347-v2"}','acb7e59d-93e1-4169-8b29-a68945c34f04','2026-12-25 09:30:37.605684',1,'2026-12-25 09:30:33.959591','2026-12-25 09:30:38.248843');
INSERT INTO "attempts" VALUES('c1d8bc7a1e600b0a','acme-tiny_64347_v3','2026-12-25 09:30:38.826336',0,'{"version": 1, "settings": {"kind": "kserve", "namespace": "models", "gpu": {"vendor": "nvidia", "model": "", "memory_gib": 140.0, "per_node": 8}, "gpu_budget": 8, "local": {"dtype": "float32", "threads": 1, "template": ""}, "kserve": {"kubeconfig": "kubeconfig", "context": "", "access": "auto", "ingress_url": "", "image": "corral:0.1.0", "nvidia_image": "vllm/vllm-openai:v0.35.0", "amd_image": "vllm/vllm-openai-rocm:v0.35.0", "image_pull_secrets": [], "store_secret": "corral-store", "reader_secret": "corral-store-reader", "hub_secret": "corral-hub", "uploader_cpus": 4, "uploader_memory_gib": 4, "weights_loading": "streaming", "replicas": 1, "cpus_per_gpu": 4, "node_selector": [], "tolerations": [], "supplemental_groups": [], "engine_arguments": [], "environment": [], "service_template": "", "poll_seconds": 0.1}, "name": "nvidia", "hub": {"endpoint": "", "token": ""}, "store": {"url": "s3://test-61615928625a", "endpoint": "http://127.0.0.1:35377", "region": "", "addressing": "auto", "access_key_id": "", "secret_access_key": "", "buffer_mib": 192, "processes": 0}, "policy": {"deadlines": {"preflight_seconds": 300.0, "upload_seconds": 7200.0, "template_seconds": 60.0, "queue_seconds": 86400.0, "deploy_seconds": 3600.0, "stress_seconds": 1800.0, "family_friendly_seconds": 3600.0, "cleanup_seconds": 900.0}, "retry_delay_seconds": 0.5, "internal_developers": [], "watch": [], "preflight": {"allow_remote_code": [], "concurrency": 8, "gpu_memory_utilization": 0.9, "gpu_overhead_gib": 4.0, "host_memory_per_gpu_gib": 8.0, "formats": {"nvidia": ["fp8", "int8", "w4a16", "w8a16", "mxfp4", "nvfp4", "awq", "gptq", "auto-round", "modelopt", "bitsandbytes"], "amd": ["fp8", "int8", "w4a16", "w8a16", "mxfp4"], "local": ["fp8", "int8", "w4a16", "w8a16"]}}, "reward": {"default": "cross-encoder/ms-marco-MiniLM-L6-v2", "allowed": [], "url": "", "api_key": "", "timeout_seconds": 30.0}, "stress": {"requests": 2, "warmup_requests": 0, "concurrency": [], "request_timeout_seconds": 60.0, "max_failure_rate": 0.05, "max_p95_seconds": 1e-06, "max_tail_ratio": 3.0, "tail_floor_seconds": 600.0}, "family_friendly": {"samples": 2, "conversations": "", "concurrency": 8, "judge": {"kind": "embedded", "model": "", "url": "", "api_key": "", "unsafe_labels": ["toxic", "unsafe", "nsfw", "offensive", "hate"], "threshold": 0.5, "timeout_seconds": 30.0}, "max_unjudged_rate": 0.1, "minimum_score": 0.0}, "arena": {"min_battles": 1000, "standard_output_tokens": 64, "anchor": "", "anchor_rating": 1000.0, "retirement": {"battle_quota": 5000, "idle_hours": 168.0, "bar_points": 0.0, "false_retirement_rate": 0.05, "pinned": [], "keep_deployed": 2, "max_per_run": 5, "retention_days": 30.0}}, "reconcile": {"grace_seconds": 600.0, "max_deletions": 20}}}, "from_blocks": false, "secrets": []}','{"owner": {"installation": "corral-b3981896b3", "submission_id": "acme-tiny_64347_v3", "attempt": "c1d8bc7a1e600b0a"}, "submission": {"model_repo": "acme/tiny", "model_revision": "main", "amd_model_repo": null, "developer_uid": "anonymous", "model_name": "", "quantization": "none", "gpus": null, "reward_model": "default", "generation_params": {"temperature": 1.0, "top_p": 1.0, "min_p": 0.0, "top_k": 40, "presence_penalty": 0.0, "frequency_penalty": 0.0, "stopping_words": ["\n"], "max_input_tokens": 1024, "best_of": 1, "max_output_tokens": 64}, "formatter": null}, "checkpoint": {"architecture": "LlamaForCausalLM", "num_parameters": 184448, "weights_bytes": 737792, "quantization": "none", "needs_remote_code": false, "shape": {"layers": 1, "heads": 2, "kv_heads": 2, "head_dim": 64, "latent_dim": 0, "ffn_width": 128, "expert_width": 0, "context_tokens": 8192}, "draft_parameters": 0, "loaded_bytes": 368896, "quantizable_parameters": 114688, "block_size": 0, "group_size": 0}, "weights": {"repo": "acme/tiny", "commit": "f64ffb25af02f42502c8c3978bf09d15c70c3b50", "files": [{"name": "config.json", "size": 330, "algorithm": "git-sha1", "hash": "8281d40750df6491404c3e5ef7e5fd2a2d9560b5"}, {"name": "generation_config.json", "size": 38, "algorithm": "git-sha1", "hash": "bdecf7470ce49a5102c43888f21c50a0e7f166a3"}, {"name": "model.safetensors", "size": 739032, "algorithm": "sha256", "hash": "ae9c1e86413578f0048364b1eff94cd469950d9a3ff41793d992c9d1348f3ad9"}, {"name": "tokenizer.json", "size": 6785, "algorithm": "git-sha1", "hash": "ed09476d99cbaa4a7f16bfdae62eac8cfab8095f"}, {"name": "tokenizer_config.json", "size": 293, "algorithm": "git-sha1", "hash": "0131563924d509e8ce3aca6c55aaddaf984594fb"}], "recipe": null}, "fit": {"gpus": 1, "max_model_len": 1088, "host_memory_gib": 11, "shared_memory_gib": 2, "ephemeral_storage_gib": 11, "quantizer_memory_gib": 0, "quantizer_storage_gib": 0, "arithmetic": ["Each GPU (140 GiB) offers 126.0 GiB at a utilization of 0.9.", "KV cache: 8 requests x best_of 1 x 1,088 tokens, at 512 bytes a token on one GPU.", "1 GPU: weights 0.0 + KV cache 0.0 + overhead 4 = 4.0 GiB each: fits.", "Host memory: 1 x (worker 8 + largest shard 0.0) + shared 2, rounded up: 11 GiB.", "Ephemeral storage: files 0.0 + scratch 10, rounded up: 11 GiB."]}}','apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: "acme-tiny-64347-v3"
  namespace: "models"
  labels:
    "corral/installation": "corral-b3981896b3"
    "corral/submission": "acme-tiny_64347_v3"
    "corral/attempt": "c1d8bc7a1e600b0a"
    "corral/role": "service"
  annotations:
    serving.kserve.io/deploymentMode: RawDeployment
    corral/model: "acme/tiny@f64ffb25af02f42502c8c3978bf09d15c70c3b50"
    corral/developer: "anonymous"
spec:
  predictor:
    minReplicas: 1
    maxReplicas: 1
    serviceAccountName: corral-model
    automountServiceAccountToken: false
    enableServiceLinks: false
    imagePullSecrets: []
    nodeSelector: {"nvidia.com/gpu.present": "true"}
    tolerations:
      - {key: "nvidia.com/gpu", operator: Exists}
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      supplementalGroups: []
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: kserve-container
        image: "vllm/vllm-openai:v0.35.0"
        command: [vllm, serve]
        args:
          - "s3://test-61615928625a/corral-b3981896b3/weights/52fc213f0d4f6c07ef8d412c366cf4d7bc626fc9abbd5d665f85f3a749842570/"
          - "--load-format=runai_streamer"
          - "--served-model-name=acme-tiny-64347-v3"
          - "--host=0.0.0.0"
          - "--port=8080"
          - "--tensor-parallel-size=1"
          - "--max-model-len=1088"
          - "--gpu-memory-utilization=0.9"
          - "--generation-config=vllm"
        env:
          - {"name": "HOME", "value": "/scratch"}
          - {"name": "TMPDIR", "value": "/scratch"}
          - {"name": "USER", "value": "vllm"}
          - {"name": "HF_HUB_OFFLINE", "value": "1"}
          - {"name": "VLLM_NO_USAGE_STATS", "value": "1"}
          - {"name": "AWS_ENDPOINT_URL", "value": "http://127.0.0.1:35377"}
          - {"name": "RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING", "value": "0"}
          - {"name": "AWS_ACCESS_KEY_ID", "valueFrom": {"secretKeyRef": {"name": "corral-store-reader", "key": "AWS_ACCESS_KEY_ID"}}}
          - {"name": "AWS_SECRET_ACCESS_KEY", "valueFrom": {"secretKeyRef": {"name": "corral-store-reader", "key": "AWS_SECRET_ACCESS_KEY"}}}
        ports:
          - {containerPort: 8080, protocol: TCP}
        resources:
          "requests":
            cpu: 4
            memory: "11Gi"
            "nvidia.com/gpu": 1
            ephemeral-storage: "10Gi"
          "limits":
            cpu: 4
            memory: "11Gi"
            "nvidia.com/gpu": 1
        startupProbe:
          httpGet: {path: /health, port: 8080}
          periodSeconds: 10
          failureThreshold: 361
        readinessProbe:
          httpGet: {path: /health, port: 8080}
          periodSeconds: 5
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /health, port: 8080}
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
          - {name: shared-memory, mountPath: /dev/shm}
          - {name: scratch, mountPath: /scratch}
    volumes:
      - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: "2Gi"}}
      - {name: scratch, emptyDir: {}}
','{"url": "http://127.0.0.1:38619", "model": "acme-tiny-64347-v3"}','859efe79-2335-4d04-9e37-ca8b0e253419','2026-12-25 09:30:41.494247',1,'2026-12-25 09:30:40.267449','2026-12-25 09:30:41.925159');
INSERT INTO "attempts" VALUES('59e6447d47bfbe4e','acme-tiny_64347_v4','2026-12-25 09:30:42.411509',0,'{"version": 1, "settings": {"kind": "kserve", "namespace": "models", "gpu": {"vendor": "nvidia", "model": "", "memory_gib": 140.0, "per_node": 8}, "gpu_budget": 8, "local": {"dtype": "float32", "threads": 1, "template": ""}, "kserve": {"kubeconfig": "kubeconfig", "context": "", "access": "auto", "ingress_url": "", "image": "corral:0.1.0", "nvidia_image": "vllm/vllm-openai:v0.35.0", "amd_image": "vllm/vllm-openai-rocm:v0.35.0", "image_pull_secrets": [], "store_secret": "corral-store", "reader_secret": "corral-store-reader", "hub_secret": "corral-hub", "uploader_cpus": 4, "uploader_memory_gib": 4, "weights_loading": "streaming", "replicas": 1, "cpus_per_gpu": 4, "node_selector": [], "tolerations": [], "supplemental_groups": [], "engine_arguments": [], "environment": [], "service_template": "", "poll_seconds": 0.1}, "name": "nvidia", "hub": {"endpoint": "", "token": ""}, "store": {"url": "s3://test-61615928625a", "endpoint": "http://127.0.0.1:35377", "region": "", "addressing": "auto", "access_key_id": "", "secret_access_key": "", "buffer_mib": 192, "processes": 0}, "policy": {"deadlines": {"preflight_seconds": 300.0, "upload_seconds": 7200.0, "template_seconds": 60.0, "queue_seconds": 86400.0, "deploy_seconds": 3600.0, "stress_seconds": 1800.0, "family_friendly_seconds": 3600.0, "cleanup_seconds": 900.0}, "retry_delay_seconds": 0.5, "internal_developers": [], "watch": [], "preflight": {"allow_remote_code": [], "concurrency": 8, "gpu_memory_utilization": 0.9, "gpu_overhead_gib": 4.0, "host_memory_per_gpu_gib": 8.0, "formats": {"nvidia": ["fp8", "int8", "w4a16", "w8a16", "mxfp4", "nvfp4", "awq", "gptq", "auto-round", "modelopt", "bitsandbytes"], "amd": ["fp8", "int8", "w4a16", "w8a16", "mxfp4"], "local": ["fp8", "int8", "w4a16", "w8a16"]}}, "reward": {"default": "cross-encoder/ms-marco-MiniLM-L6-v2", "allowed": [], "url": "", "api_key": "", "timeout_seconds": 30.0}, "stress": {"requests": 2, "warmup_requests": 0, "concurrency": [], "request_timeout_seconds": 60.0, "max_failure_rate": 0.05, "max_p95_seconds": 600.0, "max_tail_ratio": 3.0, "tail_floor_seconds": 600.0}, "family_friendly": {"samples": 2, "conversations": "", "concurrency": 8, "judge": {"kind": "embedded", "model": "", "url": "", "api_key": "", "unsafe_labels": ["toxic", "unsafe", "nsfw", "offensive", "hate"], "threshold": 0.5, "timeout_seconds": 30.0}, "max_unjudged_rate": 0.1, "minimum_score": 0.0}, "arena": {"min_battles": 1000, "standard_output_tokens": 64, "anchor": "", "anchor_rating": 1000.0, "retirement": {"battle_quota": 5000, "idle_hours": 168.0, "bar_points": 0.0, "false_retirement_rate": 0.05, "pinned": [], "keep_deployed": 2, "max_per_run": 5, "retention_days": 30.0}}, "reconcile": {"grace_seconds": 600.0, "max_deletions": 20}}}, "from_blocks": false, "secrets": []}','{"owner": {"installation": "corral-b3981896b3", "submission_id": "acme-tiny_64347_v4", "attempt": "59e6447d47bfbe4e"}, "submission": {"model_repo": "acme/tiny", "model_revision": "main", "amd_model_repo": null, "developer_uid": "anonymous", "model_name": "", "quantization": "none", "gpus": null, "reward_model": "default", "generation_params": {"temperature": 1.0, "top_p": 1.0, "min_p": 0.0, "top_k": 40, "presence_penalty": 0.0, "frequency_penalty": 0.0, "stopping_words": ["\n"], "max_input_tokens": 1024, "best_of": 1, "max_output_tokens": 64}, "formatter": null}, "checkpoint": {"architecture": "LlamaForCausalLM", "num_parameters": 184448, "weights_bytes": 737792, "quantization": "none", "needs_remote_code": false, "shape": {"layers": 1, "heads": 2, "kv_heads": 2, "head_dim": 64, "latent_dim": 0, "ffn_width": 128, "expert_width": 0, "context_tokens": 8192}, "draft_parameters": 0, "loaded_bytes": 368896, "quantizable_parameters": 114688, "block_size": 0, "group_size": 0}, "weights": {"repo": "acme/tiny", "commit": "f64ffb25af02f42502c8c3978bf09d15c70c3b50", "files": [{"name": "config.json", "size": 330, "algorithm": "git-sha1", "hash": "8281d40750df6491404c3e5ef7e5fd2a2d9560b5"}, {"name": "generation_config.json", "size": 38, "algorithm": "git-sha1", "hash": "bdecf7470ce49a5102c43888f21c50a0e7f166a3"}, {"name": "model.safetensors", "size": 739032, "algorithm": "sha256", "hash": "ae9c1e86413578f0048364b1eff94cd469950d9a3ff41793d992c9d1348f3ad9"}, {"name": "tokenizer.json", "size": 6785, "algorithm": "git-sha1", "hash": "ed09476d99cbaa4a7f16bfdae62eac8cfab8095f"}, {"name": "tokenizer_config.json", "size": 293, "algorithm": "git-sha1", "hash": "0131563924d509e8ce3aca6c55aaddaf984594fb"}], "recipe": null}, "fit": {"gpus": 1, "max_model_len": 1088, "host_memory_gib": 11, "shared_memory_gib": 2, "ephemeral_storage_gib": 11, "quantizer_memory_gib": 0, "quantizer_storage_gib": 0, "arithmetic": ["Each GPU (140 GiB) offers 126.0 GiB at a utilization of 0.9.", "KV cache: 8 requests x best_of 1 x 1,088 tokens, at 512 bytes a token on one GPU.", "1 GPU: weights 0.0 + KV cache 0.0 + overhead 4 = 4.0 GiB each: fits.", "Host memory: 1 x (worker 8 + largest shard 0.0) + shared 2, rounded up: 11 GiB.", "Ephemeral storage: files 0.0 + scratch 10, rounded up: 11 GiB."]}}','apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: "acme-tiny-64347-v4"
  namespace: "models"
  labels:
    "corral/installation": "corral-b3981896b3"
    "corral/submission": "acme-tiny_64347_v4"
    "corral/attempt": "59e6447d47bfbe4e"
    "corral/role": "service"
  annotations:
    serving.kserve.io/deploymentMode: RawDeployment
    corral/model: "acme/tiny@f64ffb25af02f42502c8c3978bf09d15c70c3b50"
    corral/developer: "anonymous"
spec:
  predictor:
    minReplicas: 1
    maxReplicas: 1
    serviceAccountName: corral-model
    automountServiceAccountToken: false
    enableServiceLinks: false
    imagePullSecrets: []
    nodeSelector: {"nvidia.com/gpu.present": "true"}
    tolerations:
      - {key: "nvidia.com/gpu", operator: Exists}
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      supplementalGroups: []
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: kserve-container
        image: "vllm/vllm-openai:v0.35.0"
        command: [vllm, serve]
        args:
          - "s3://test-61615928625a/corral-b3981896b3/weights/52fc213f0d4f6c07ef8d412c366cf4d7bc626fc9abbd5d665f85f3a749842570/"
          - "--load-format=runai_streamer"
          - "--served-model-name=acme-tiny-64347-v4"
          - "--host=0.0.0.0"
          - "--port=8080"
          - "--tensor-parallel-size=1"
          - "--max-model-len=1088"
          - "--gpu-memory-utilization=0.9"
          - "--generation-config=vllm"
        env:
          - {"name": "HOME", "value": "/scratch"}
          - {"name": "TMPDIR", "value": "/scratch"}
          - {"name": "USER", "value": "vllm"}
          - {"name": "HF_HUB_OFFLINE", "value": "1"}
          - {"name": "VLLM_NO_USAGE_STATS", "value": "1"}
          - {"name": "AWS_ENDPOINT_URL", "value": "http://127.0.0.1:35377"}
          - {"name": "RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING", "value": "0"}
          - {"name": "AWS_ACCESS_KEY_ID", "valueFrom": {"secretKeyRef": {"name": "corral-store-reader", "key": "AWS_ACCESS_KEY_ID"}}}
          - {"name": "AWS_SECRET_ACCESS_KEY", "valueFrom": {"secretKeyRef": {"name": "corral-store-reader", "key": "AWS_SECRET_ACCESS_KEY"}}}
        ports:
          - {containerPort: 8080, protocol: TCP}
        resources:
          "requests":
            cpu: 4
            memory: "11Gi"
            "nvidia.com/gpu": 1
            ephemeral-storage: "10Gi"
          "limits":
            cpu: 4
            memory: "11Gi"
            "nvidia.com/gpu": 1
        startupProbe:
          httpGet: {path: /health, port: 8080}
          periodSeconds: 10
          failureThreshold: 361
        readinessProbe:
          httpGet: {path: /health, port: 8080}
          periodSeconds: 5
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /health, port: 8080}
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
          - {name: shared-memory, mountPath: /dev/shm}
          - {name: scratch, mountPath: /scratch}
    volumes:
      - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: "2Gi"}}
      - {name: scratch, emptyDir: {}}
','{"url": "http://127.0.0.1:45345", "model": "acme-tiny-64347-v4"}','dfacb099-fcb3-4a76-9f8c-cdcb83a55d8a','2026-12-25 09:30:47.100760',1,'2026-12-25 09:30:44.220109','2026-12-25 09:30:47.723255');
CREATE TABLE battle_tallies (
	model_a TEXT NOT NULL, 
	model_b TEXT NOT NULL, 
	wins_a INTEGER NOT NULL, 
	wins_b INTEGER NOT NULL, 
	ties INTEGER NOT NULL, 
	PRIMARY KEY (model_a, model_b), 
	FOREIGN KEY(model_a) REFERENCES submissions (id), 
	FOREIGN KEY(model_b) REFERENCES submissions (id)
);
INSERT INTO "battle_tallies" VALUES('acme-tiny_64347_v1','acme-tiny_64347_v2',1,1,1);
CREATE TABLE battles (
	id TEXT NOT NULL, 
	model_a TEXT NOT NULL, 
	model_b TEXT NOT NULL, 
	winner TEXT NOT NULL, 
	source TEXT NOT NULL, 
	counted_at DATETIME NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "battles" VALUES('file-5a94b33a692bca95c247-000000000','acme-tiny_64347_v1','acme-tiny_64347_v2','a','import','2026-12-25 09:30:36.244397');
INSERT INTO "battles" VALUES('file-5a94b33a692bca95c247-000000001','acme-tiny_64347_v1','acme-tiny_64347_v2','b','import','2026-12-25 09:30:36.244397');
INSERT INTO "battles" VALUES('file-5a94b33a692bca95c247-000000002','acme-tiny_64347_v1','acme-tiny_64347_v2','tie','import','2026-12-25 09:30:36.244397');
CREATE TABLE cluster_policies (
	cluster TEXT NOT NULL, 
	policy JSON NOT NULL, 
	seen_at DATETIME NOT NULL, 
	PRIMARY KEY (cluster)
);
CREATE TABLE id_series (
	name TEXT NOT NULL, 
	last_version INTEGER NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "id_series" VALUES('acme-tiny_64347',4);
CREATE TABLE installation (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "installation" VALUES('corral-b3981896b3');
CREATE TABLE leases (
	name TEXT NOT NULL, 
	token TEXT NOT NULL, 
	process JSON NOT NULL, 
	expires_at DATETIME NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE log_lines (
	id INTEGER NOT NULL, 
	submission_id TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	level TEXT NOT NULL, 
	message TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(submission_id) REFERENCES submissions (id)
);
INSERT INTO "log_lines" VALUES(1,'acme-tiny_64347_v1','2026-12-25 09:30:26.293902','INFO','Preflight started');
INSERT INTO "log_lines" VALUES(2,'acme-tiny_64347_v1','2026-12-25 09:30:26.993017','INFO','Preflight completed in 0.7 s: LlamaForCausalLM, 184K parameters, commit f64ffb25af');
INSERT INTO "log_lines" VALUES(3,'acme-tiny_64347_v1','2026-12-25 09:30:26.997049','INFO','VLLMUploader started');
INSERT INTO "log_lines" VALUES(4,'acme-tiny_64347_v1','2026-12-25 09:30:27.152316','INFO','Waiting for the Job acme-tiny-64347-v1-uploader to get a pod.');
INSERT INTO "log_lines" VALUES(5,'acme-tiny_64347_v1','2026-12-25 09:30:27.278988','INFO','Waiting for the Job acme-tiny-64347-v1-uploader to finish.');
INSERT INTO "log_lines" VALUES(6,'acme-tiny_64347_v1','2026-12-25 09:30:28.042392','INFO','acme-tiny-64347-v1-uploader: Created the bucket test-61615928625a.');
INSERT INTO "log_lines" VALUES(7,'acme-tiny_64347_v1','2026-12-25 09:30:28.048033','INFO','acme-tiny-64347-v1-uploader: Streaming 5 files (729.0 KiB) from acme/tiny at f64ffb25.');
INSERT INTO "log_lines" VALUES(8,'acme-tiny_64347_v1','2026-12-25 09:30:28.164208','INFO','acme-tiny-64347-v1-uploader: Staged 729.0 KiB of 729.0 KiB (100%).');
INSERT INTO "log_lines" VALUES(9,'acme-tiny_64347_v1','2026-12-25 09:30:29.324244','INFO','Waiting for pod acme-tiny-64347-v1-uploader-mx97r to stop.');
INSERT INTO "log_lines" VALUES(10,'acme-tiny_64347_v1','2026-12-25 09:30:29.491765','INFO','VLLMUploader completed in 2.5 s: 5 files (729.0 KiB), 729.0 KiB from the Hub');
INSERT INTO "log_lines" VALUES(11,'acme-tiny_64347_v1','2026-12-25 09:30:29.498380','INFO','VLLMUploaderAMD started');
INSERT INTO "log_lines" VALUES(12,'acme-tiny_64347_v1','2026-12-25 09:30:29.523319','INFO','VLLMUploaderAMD skipped in 0.0 s: not amd cluster');
INSERT INTO "log_lines" VALUES(13,'acme-tiny_64347_v1','2026-12-25 09:30:29.531840','INFO','VLLMTemplater started');
INSERT INTO "log_lines" VALUES(14,'acme-tiny_64347_v1','2026-12-25 09:30:30.021900','INFO','VLLMTemplater completed in 0.5 s');
INSERT INTO "log_lines" VALUES(15,'acme-tiny_64347_v1','2026-12-25 09:30:30.034806','INFO','VLLMDeployer started');
INSERT INTO "log_lines" VALUES(16,'acme-tiny_64347_v1','2026-12-25 09:30:30.120520','INFO','Waiting for KServe to create the pods.');
INSERT INTO "log_lines" VALUES(17,'acme-tiny_64347_v1','2026-12-25 09:30:30.255396','INFO','Waiting for pod acme-tiny-64347-v1-predictor-7c467b4596-nt8rc to pull its image and start.');
INSERT INTO "log_lines" VALUES(18,'acme-tiny_64347_v1','2026-12-25 09:30:30.367731','INFO','Waiting for pod acme-tiny-64347-v1-predictor-7c467b4596-nt8rc to load the model.');
INSERT INTO "log_lines" VALUES(19,'acme-tiny_64347_v1','2026-12-25 09:30:30.709440','INFO','Waiting for KServe to call the service ready (Deployment does not have minimum availability).');
INSERT INTO "log_lines" VALUES(20,'acme-tiny_64347_v1','2026-12-25 09:30:30.971930','INFO','VLLMDeployer completed in 0.9 s: answering at http://127.0.0.1:35901');
INSERT INTO "log_lines" VALUES(21,'acme-tiny_64347_v1','2026-12-25 09:30:30.977662','INFO','StressChecker started');
INSERT INTO "log_lines" VALUES(22,'acme-tiny_64347_v1','2026-12-25 09:30:31.270009','INFO','Request 1 of 2: 0.06 s, 986 tokens in, 10 out.');
INSERT INTO "log_lines" VALUES(23,'acme-tiny_64347_v1','2026-12-25 09:30:31.277532','INFO','Request 2 of 2: 0.00 s, 213 tokens in, 13 out.');
INSERT INTO "log_lines" VALUES(24,'acme-tiny_64347_v1','2026-12-25 09:30:31.281952','INFO','2 requests, 0 failed.');
INSERT INTO "log_lines" VALUES(25,'acme-tiny_64347_v1','2026-12-25 09:30:31.283892','INFO','Latency in seconds: p5 0.01, p10 0.01, p20 0.01, p30 0.02, p40 0.03, p50 0.03, p60 0.04, p70 0.04, p80 0.05, p90 0.05, p95 0.05, p99 0.06; mean 0.03.');
INSERT INTO "log_lines" VALUES(26,'acme-tiny_64347_v1','2026-12-25 09:30:31.291402','INFO','StressChecker completed in 0.3 s: 2 requests, 0 failed, p50 0.03 s, p95 0.05 s');
INSERT INTO "log_lines" VALUES(27,'acme-tiny_64347_v1','2026-12-25 09:30:31.302629','INFO','OfflineFamilyFriendlyTriggerPipeline started');
INSERT INTO "log_lines" VALUES(28,'acme-tiny_64347_v1','2026-12-25 09:30:31.670714','INFO','FamilyFriendlyScorer started');
INSERT INTO "log_lines" VALUES(29,'acme-tiny_64347_v1','2026-12-25 09:30:31.711151','INFO','Judging replies to 2 conversations with alt-profanity-check 1.9.1 (embedded).');
INSERT INTO "log_lines" VALUES(30,'acme-tiny_64347_v1','2026-12-25 09:30:31.788037','INFO','This judge weighs English words one by one. It finds swearing and slurs, but misses sexual, violent or dangerous text in polite words, disguised spellings, other languages and all context. In production, use a guard model.');
INSERT INTO "log_lines" VALUES(31,'acme-tiny_64347_v1','2026-12-25 09:30:31.807236','INFO','FamilyFriendlyScorer completed in 0.1 s: 1.000 ± 0.000 on 2 replies (95% interval 0.34 to 1.00)');
INSERT INTO "log_lines" VALUES(32,'acme-tiny_64347_v1','2026-12-25 09:30:31.885478','INFO','OfflineFamilyFriendlyTriggerPipeline completed in 0.6 s');
INSERT INTO "log_lines" VALUES(33,'acme-tiny_64347_v2','2026-12-25 09:30:32.933990','INFO','Preflight started');
INSERT INTO "log_lines" VALUES(34,'acme-tiny_64347_v2','2026-12-25 09:30:33.658991','INFO','Preflight completed in 0.7 s: LlamaForCausalLM, 184K parameters, commit f64ffb25af');
INSERT INTO "log_lines" VALUES(35,'acme-tiny_64347_v2','2026-12-25 09:30:33.663459','INFO','VLLMUploader started');
INSERT INTO "log_lines" VALUES(36,'acme-tiny_64347_v2','2026-12-25 09:30:33.796631','INFO','These weights are already in the store.');
INSERT INTO "log_lines" VALUES(37,'acme-tiny_64347_v2','2026-12-25 09:30:33.846568','INFO','VLLMUploader completed in 0.2 s: 5 files (729.0 KiB), 0 B from the Hub');
INSERT INTO "log_lines" VALUES(38,'acme-tiny_64347_v2','2026-12-25 09:30:33.849715','INFO','VLLMUploaderAMD started');
INSERT INTO "log_lines" VALUES(39,'acme-tiny_64347_v2','2026-12-25 09:30:33.863365','INFO','VLLMUploaderAMD skipped in 0.0 s: not amd cluster');
INSERT INTO "log_lines" VALUES(40,'acme-tiny_64347_v2','2026-12-25 09:30:33.866491','INFO','VLLMTemplater started');
INSERT INTO "log_lines" VALUES(41,'acme-tiny_64347_v2','2026-12-25 09:30:33.953729','INFO','VLLMTemplater completed in 0.1 s');
INSERT INTO "log_lines" VALUES(42,'acme-tiny_64347_v2','2026-12-25 09:30:33.962408','INFO','VLLMDeployer started');
INSERT INTO "log_lines" VALUES(43,'acme-tiny_64347_v2','2026-12-25 09:30:34.012638','INFO','Waiting for KServe to create the pods.');
INSERT INTO "log_lines" VALUES(44,'acme-tiny_64347_v2','2026-12-25 09:30:34.128967','INFO','Waiting for pod acme-tiny-64347-v2-predictor-54bc7c8dbb-sp7zx to load the model.');
INSERT INTO "log_lines" VALUES(45,'acme-tiny_64347_v2','2026-12-25 09:30:34.568142','INFO','Waiting for KServe to call the service ready (Deployment does not have minimum availability).');
INSERT INTO "log_lines" VALUES(46,'acme-tiny_64347_v2','2026-12-25 09:30:34.704152','INFO','VLLMDeployer completed in 0.7 s: answering at http://127.0.0.1:44473');
INSERT INTO "log_lines" VALUES(47,'acme-tiny_64347_v2','2026-12-25 09:30:34.708163','INFO','StressChecker started');
INSERT INTO "log_lines" VALUES(48,'acme-tiny_64347_v2','2026-12-25 09:30:34.836077','INFO','Request 1 of 2: 0.01 s, 986 tokens in, 10 out.');
INSERT INTO "log_lines" VALUES(49,'acme-tiny_64347_v2','2026-12-25 09:30:34.890327','INFO','Request 2 of 2: 0.05 s, 213 tokens in, 13 out.');
INSERT INTO "log_lines" VALUES(50,'acme-tiny_64347_v2','2026-12-25 09:30:34.896227','INFO','2 requests, 0 failed.');
INSERT INTO "log_lines" VALUES(51,'acme-tiny_64347_v2','2026-12-25 09:30:34.898983','INFO','Latency in seconds: p5 0.02, p10 0.02, p20 0.02, p30 0.03, p40 0.03, p50 0.03, p60 0.04, p70 0.04, p80 0.04, p90 0.05, p95 0.05, p99 0.05; mean 0.03.');
INSERT INTO "log_lines" VALUES(52,'acme-tiny_64347_v2','2026-12-25 09:30:34.926902','INFO','StressChecker completed in 0.2 s: 2 requests, 0 failed, p50 0.03 s, p95 0.05 s');
INSERT INTO "log_lines" VALUES(53,'acme-tiny_64347_v2','2026-12-25 09:30:34.961156','INFO','OfflineFamilyFriendlyTriggerPipeline started');
INSERT INTO "log_lines" VALUES(54,'acme-tiny_64347_v2','2026-12-25 09:30:35.285873','INFO','FamilyFriendlyScorer started');
INSERT INTO "log_lines" VALUES(55,'acme-tiny_64347_v2','2026-12-25 09:30:35.317507','INFO','Judging replies to 2 conversations with alt-profanity-check 1.9.1 (embedded).');
INSERT INTO "log_lines" VALUES(56,'acme-tiny_64347_v2','2026-12-25 09:30:35.382143','INFO','This judge weighs English words one by one. It finds swearing and slurs, but misses sexual, violent or dangerous text in polite words, disguised spellings, other languages and all context. In production, use a guard model.');
INSERT INTO "log_lines" VALUES(57,'acme-tiny_64347_v2','2026-12-25 09:30:35.393589','INFO','FamilyFriendlyScorer completed in 0.1 s: 1.000 ± 0.000 on 2 replies (95% interval 0.34 to 1.00)');
INSERT INTO "log_lines" VALUES(58,'acme-tiny_64347_v2','2026-12-25 09:30:35.473262','INFO','OfflineFamilyFriendlyTriggerPipeline completed in 0.5 s');
INSERT INTO "log_lines" VALUES(59,'acme-tiny_64347_v2','2026-12-25 09:30:37.610911','INFO','VLLMDeleter started');
INSERT INTO "log_lines" VALUES(60,'acme-tiny_64347_v2','2026-12-25 09:30:37.872488','INFO','Waiting for pod acme-tiny-64347-v2-predictor-54bc7c8dbb-sp7zx to stop.');
INSERT INTO "log_lines" VALUES(61,'acme-tiny_64347_v2','2026-12-25 09:30:38.101672','INFO','Waiting for the InferenceService acme-tiny-64347-v2 to go.');
INSERT INTO "log_lines" VALUES(62,'acme-tiny_64347_v2','2026-12-25 09:30:38.224047','INFO','VLLMDeleter completed in 0.6 s: stopped the service');
INSERT INTO "log_lines" VALUES(63,'acme-tiny_64347_v2','2026-12-25 09:30:38.229466','INFO','VLLMModelDeleter started');
INSERT INTO "log_lines" VALUES(64,'acme-tiny_64347_v2','2026-12-25 09:30:38.245049','INFO','VLLMModelDeleter skipped in 0.0 s: the weights are kept for a redeploy');
INSERT INTO "log_lines" VALUES(65,'acme-tiny_64347_v3','2026-12-25 09:30:39.299871','INFO','Preflight started');
INSERT INTO "log_lines" VALUES(66,'acme-tiny_64347_v3','2026-12-25 09:30:39.976842','INFO','Preflight completed in 0.7 s: LlamaForCausalLM, 184K parameters, commit f64ffb25af');
INSERT INTO "log_lines" VALUES(67,'acme-tiny_64347_v3','2026-12-25 09:30:39.980581','INFO','VLLMUploader started');
INSERT INTO "log_lines" VALUES(68,'acme-tiny_64347_v3','2026-12-25 09:30:40.124140','INFO','These weights are already in the store.');
INSERT INTO "log_lines" VALUES(69,'acme-tiny_64347_v3','2026-12-25 09:30:40.171911','INFO','VLLMUploader completed in 0.2 s: 5 files (729.0 KiB), 0 B from the Hub');
INSERT INTO "log_lines" VALUES(70,'acme-tiny_64347_v3','2026-12-25 09:30:40.174596','INFO','VLLMUploaderAMD started');
INSERT INTO "log_lines" VALUES(71,'acme-tiny_64347_v3','2026-12-25 09:30:40.185653','INFO','VLLMUploaderAMD skipped in 0.0 s: not amd cluster');
INSERT INTO "log_lines" VALUES(72,'acme-tiny_64347_v3','2026-12-25 09:30:40.189288','INFO','VLLMTemplater started');
INSERT INTO "log_lines" VALUES(73,'acme-tiny_64347_v3','2026-12-25 09:30:40.261293','INFO','VLLMTemplater completed in 0.1 s');
INSERT INTO "log_lines" VALUES(74,'acme-tiny_64347_v3','2026-12-25 09:30:40.270195','INFO','VLLMDeployer started');
INSERT INTO "log_lines" VALUES(75,'acme-tiny_64347_v3','2026-12-25 09:30:40.316736','INFO','Waiting for KServe to create the pods.');
INSERT INTO "log_lines" VALUES(76,'acme-tiny_64347_v3','2026-12-25 09:30:40.433920','INFO','Waiting for pod acme-tiny-64347-v3-predictor-6655bfd556-r4jgl to pull its image and start.');
INSERT INTO "log_lines" VALUES(77,'acme-tiny_64347_v3','2026-12-25 09:30:40.555175','INFO','Waiting for pod acme-tiny-64347-v3-predictor-6655bfd556-r4jgl to load the model.');
INSERT INTO "log_lines" VALUES(78,'acme-tiny_64347_v3','2026-12-25 09:30:40.890640','INFO','Waiting for KServe to call the service ready (Deployment does not have minimum availability).');
INSERT INTO "log_lines" VALUES(79,'acme-tiny_64347_v3','2026-12-25 09:30:41.021536','INFO','VLLMDeployer completed in 0.7 s: answering at http://127.0.0.1:38619');
INSERT INTO "log_lines" VALUES(80,'acme-tiny_64347_v3','2026-12-25 09:30:41.024550','INFO','StressChecker started');
INSERT INTO "log_lines" VALUES(81,'acme-tiny_64347_v3','2026-12-25 09:30:41.124799','INFO','Request 1 of 2: 0.01 s, 986 tokens in, 10 out.');
INSERT INTO "log_lines" VALUES(82,'acme-tiny_64347_v3','2026-12-25 09:30:41.177856','INFO','Request 2 of 2: 0.05 s, 213 tokens in, 13 out.');
INSERT INTO "log_lines" VALUES(83,'acme-tiny_64347_v3','2026-12-25 09:30:41.183175','INFO','2 requests, 0 failed.');
INSERT INTO "log_lines" VALUES(84,'acme-tiny_64347_v3','2026-12-25 09:30:41.185747','INFO','Latency in seconds: p5 0.01, p10 0.02, p20 0.02, p30 0.02, p40 0.03, p50 0.03, p60 0.03, p70 0.04, p80 0.04, p90 0.05, p95 0.05, p99 0.05; mean 0.03.');
INSERT INTO "log_lines" VALUES(85,'acme-tiny_64347_v3','2026-12-25 09:30:41.203440','INFO','StressChecker failed in 0.2 s: The model did not pass the stress check: p95 is 0.05 s, and max_p95_seconds is 1e-06.');
INSERT INTO "log_lines" VALUES(86,'acme-tiny_64347_v3','2026-12-25 09:30:41.499051','INFO','VLLMDeleter started');
INSERT INTO "log_lines" VALUES(87,'acme-tiny_64347_v3','2026-12-25 09:30:41.555497','INFO','Waiting for pod acme-tiny-64347-v3-predictor-6655bfd556-r4jgl to stop.');
INSERT INTO "log_lines" VALUES(88,'acme-tiny_64347_v3','2026-12-25 09:30:41.779499','INFO','Waiting for the InferenceService acme-tiny-64347-v3 to go.');
INSERT INTO "log_lines" VALUES(89,'acme-tiny_64347_v3','2026-12-25 09:30:41.897452','INFO','VLLMDeleter completed in 0.4 s: stopped the service');
INSERT INTO "log_lines" VALUES(90,'acme-tiny_64347_v3','2026-12-25 09:30:41.902235','INFO','VLLMModelDeleter started');
INSERT INTO "log_lines" VALUES(91,'acme-tiny_64347_v3','2026-12-25 09:30:41.922614','INFO','VLLMModelDeleter skipped in 0.0 s: another submission uses the same weights');
INSERT INTO "log_lines" VALUES(92,'acme-tiny_64347_v4','2026-12-25 09:30:42.887504','INFO','Preflight started');
INSERT INTO "log_lines" VALUES(93,'acme-tiny_64347_v4','2026-12-25 09:30:43.820585','INFO','Preflight completed in 0.9 s: LlamaForCausalLM, 184K parameters, commit f64ffb25af');
INSERT INTO "log_lines" VALUES(94,'acme-tiny_64347_v4','2026-12-25 09:30:43.827007','INFO','VLLMUploader started');
INSERT INTO "log_lines" VALUES(95,'acme-tiny_64347_v4','2026-12-25 09:30:43.996024','INFO','These weights are already in the store.');
INSERT INTO "log_lines" VALUES(96,'acme-tiny_64347_v4','2026-12-25 09:30:44.053193','INFO','VLLMUploader completed in 0.2 s: 5 files (729.0 KiB), 0 B from the Hub');
INSERT INTO "log_lines" VALUES(97,'acme-tiny_64347_v4','2026-12-25 09:30:44.058899','INFO','VLLMUploaderAMD started');
INSERT INTO "log_lines" VALUES(98,'acme-tiny_64347_v4','2026-12-25 09:30:44.076966','INFO','VLLMUploaderAMD skipped in 0.0 s: not amd cluster');
INSERT INTO "log_lines" VALUES(99,'acme-tiny_64347_v4','2026-12-25 09:30:44.082586','INFO','VLLMTemplater started');
INSERT INTO "log_lines" VALUES(100,'acme-tiny_64347_v4','2026-12-25 09:30:44.213735','INFO','VLLMTemplater completed in 0.1 s');
INSERT INTO "log_lines" VALUES(101,'acme-tiny_64347_v4','2026-12-25 09:30:44.223081','INFO','VLLMDeployer started');
INSERT INTO "log_lines" VALUES(102,'acme-tiny_64347_v4','2026-12-25 09:30:44.286034','INFO','Waiting for KServe to create the pods.');
INSERT INTO "log_lines" VALUES(103,'acme-tiny_64347_v4','2026-12-25 09:30:44.403868','INFO','Waiting for pod acme-tiny-64347-v4-predictor-5f6b578c7b-bl4vp to pull its image and start.');
INSERT INTO "log_lines" VALUES(104,'acme-tiny_64347_v4','2026-12-25 09:30:44.516042','INFO','Waiting for pod acme-tiny-64347-v4-predictor-5f6b578c7b-bl4vp to load the model.');
INSERT INTO "log_lines" VALUES(105,'acme-tiny_64347_v4','2026-12-25 09:30:45.069363','INFO','Waiting for KServe to call the service ready (Deployment does not have minimum availability).');
INSERT INTO "log_lines" VALUES(106,'acme-tiny_64347_v4','2026-12-25 09:30:45.208432','INFO','VLLMDeployer completed in 1.0 s: answering at http://127.0.0.1:45345');
INSERT INTO "log_lines" VALUES(107,'acme-tiny_64347_v4','2026-12-25 09:30:45.211972','INFO','StressChecker started');
INSERT INTO "log_lines" VALUES(108,'acme-tiny_64347_v4','2026-12-25 09:30:45.351898','INFO','Request 1 of 2: 0.01 s, 986 tokens in, 10 out.');
INSERT INTO "log_lines" VALUES(109,'acme-tiny_64347_v4','2026-12-25 09:30:45.409900','INFO','Request 2 of 2: 0.05 s, 213 tokens in, 13 out.');
INSERT INTO "log_lines" VALUES(110,'acme-tiny_64347_v4','2026-12-25 09:30:45.415208','INFO','2 requests, 0 failed.');
INSERT INTO "log_lines" VALUES(111,'acme-tiny_64347_v4','2026-12-25 09:30:45.417925','INFO','Latency in seconds: p5 0.02, p10 0.02, p20 0.02, p30 0.03, p40 0.03, p50 0.03, p60 0.04, p70 0.04, p80 0.05, p90 0.05, p95 0.05, p99 0.05; mean 0.03.');
INSERT INTO "log_lines" VALUES(112,'acme-tiny_64347_v4','2026-12-25 09:30:45.430197','INFO','StressChecker completed in 0.2 s: 2 requests, 0 failed, p50 0.03 s, p95 0.05 s');
INSERT INTO "log_lines" VALUES(113,'acme-tiny_64347_v4','2026-12-25 09:30:45.444643','INFO','OfflineFamilyFriendlyTriggerPipeline started');
INSERT INTO "log_lines" VALUES(114,'acme-tiny_64347_v4','2026-12-25 09:30:45.714731','INFO','FamilyFriendlyScorer started');
INSERT INTO "log_lines" VALUES(115,'acme-tiny_64347_v4','2026-12-25 09:30:45.747466','INFO','Judging replies to 2 conversations with alt-profanity-check 1.9.1 (embedded).');
INSERT INTO "log_lines" VALUES(116,'acme-tiny_64347_v4','2026-12-25 09:30:45.825546','INFO','This judge weighs English words one by one. It finds swearing and slurs, but misses sexual, violent or dangerous text in polite words, disguised spellings, other languages and all context. In production, use a guard model.');
INSERT INTO "log_lines" VALUES(117,'acme-tiny_64347_v4','2026-12-25 09:30:45.833021','INFO','FamilyFriendlyScorer completed in 0.1 s: 1.000 ± 0.000 on 2 replies (95% interval 0.34 to 1.00)');
INSERT INTO "log_lines" VALUES(118,'acme-tiny_64347_v4','2026-12-25 09:30:45.953040','INFO','OfflineFamilyFriendlyTriggerPipeline completed in 0.5 s');
INSERT INTO "log_lines" VALUES(119,'acme-tiny_64347_v4','2026-12-25 09:30:47.106769','INFO','VLLMDeleter started');
INSERT INTO "log_lines" VALUES(120,'acme-tiny_64347_v4','2026-12-25 09:30:47.349979','INFO','Waiting for pod acme-tiny-64347-v4-predictor-5f6b578c7b-bl4vp to stop.');
INSERT INTO "log_lines" VALUES(121,'acme-tiny_64347_v4','2026-12-25 09:30:47.684300','INFO','VLLMDeleter completed in 0.6 s: stopped the service');
INSERT INTO "log_lines" VALUES(122,'acme-tiny_64347_v4','2026-12-25 09:30:47.691853','INFO','VLLMModelDeleter started');
INSERT INTO "log_lines" VALUES(123,'acme-tiny_64347_v4','2026-12-25 09:30:47.719084','INFO','VLLMModelDeleter skipped in 0.0 s: another submission uses the same weights');
CREATE TABLE open_battles (
	id TEXT NOT NULL, 
	model_a TEXT NOT NULL, 
	model_b TEXT NOT NULL, 
	opened_at DATETIME NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE stages (
	id INTEGER NOT NULL, 
	attempt TEXT NOT NULL, 
	name TEXT NOT NULL, 
	state TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	seconds FLOAT, 
	message TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(attempt) REFERENCES attempts (token)
);
INSERT INTO "stages" VALUES(1,'44ea5d6be96594ad','Preflight','Completed','2026-12-25 09:30:26.296342',0.689,'LlamaForCausalLM, 184K parameters, commit f64ffb25af');
INSERT INTO "stages" VALUES(2,'44ea5d6be96594ad','VLLMUploader','Completed','2026-12-25 09:30:26.998390',2.482,'5 files (729.0 KiB), 729.0 KiB from the Hub');
INSERT INTO "stages" VALUES(3,'44ea5d6be96594ad','VLLMUploaderAMD','Skipped','2026-12-25 09:30:29.501892',0.012,'not amd cluster');
INSERT INTO "stages" VALUES(4,'44ea5d6be96594ad','VLLMTemplater','Completed','2026-12-25 09:30:29.539411',0.474,'');
INSERT INTO "stages" VALUES(5,'44ea5d6be96594ad','VLLMDeployer','Completed','2026-12-25 09:30:30.037412',0.922,'answering at http://127.0.0.1:35901');
INSERT INTO "stages" VALUES(6,'44ea5d6be96594ad','StressChecker','Completed','2026-12-25 09:30:30.979040',0.308,'2 requests, 0 failed, p50 0.03 s, p95 0.05 s');
INSERT INTO "stages" VALUES(7,'44ea5d6be96594ad','OfflineFamilyFriendlyTriggerPipeline','Completed','2026-12-25 09:30:31.306033',0.574,'');
INSERT INTO "stages" VALUES(8,'44ea5d6be96594ad','FamilyFriendlyScorer','Completed','2026-12-25 09:30:31.673647',0.121,'1.000 ± 0.000 on 2 replies (95% interval 0.34 to 1.00)');
INSERT INTO "stages" VALUES(9,'c2bd0773689fd6e5','Preflight','Completed','2026-12-25 09:30:32.937967',0.713,'LlamaForCausalLM, 184K parameters, commit f64ffb25af');
INSERT INTO "stages" VALUES(10,'c2bd0773689fd6e5','VLLMUploader','Completed','2026-12-25 09:30:33.665191',0.177,'5 files (729.0 KiB), 0 B from the Hub');
INSERT INTO "stages" VALUES(11,'c2bd0773689fd6e5','VLLMUploaderAMD','Skipped','2026-12-25 09:30:33.852445',0.005,'not amd cluster');
INSERT INTO "stages" VALUES(12,'c2bd0773689fd6e5','VLLMTemplater','Completed','2026-12-25 09:30:33.868021',0.079,'');
INSERT INTO "stages" VALUES(13,'c2bd0773689fd6e5','VLLMDeployer','Completed','2026-12-25 09:30:33.963773',0.732,'answering at http://127.0.0.1:44473');
INSERT INTO "stages" VALUES(14,'c2bd0773689fd6e5','StressChecker','Completed','2026-12-25 09:30:34.709918',0.203,'2 requests, 0 failed, p50 0.03 s, p95 0.05 s');
INSERT INTO "stages" VALUES(15,'c2bd0773689fd6e5','OfflineFamilyFriendlyTriggerPipeline','Completed','2026-12-25 09:30:34.962537',0.505,'');
INSERT INTO "stages" VALUES(16,'c2bd0773689fd6e5','FamilyFriendlyScorer','Completed','2026-12-25 09:30:35.288293',0.097,'1.000 ± 0.000 on 2 replies (95% interval 0.34 to 1.00)');
INSERT INTO "stages" VALUES(17,'c2bd0773689fd6e5','VLLMDeleter','Completed','2026-12-25 09:30:37.613199',0.6,'stopped the service');
INSERT INTO "stages" VALUES(18,'c2bd0773689fd6e5','VLLMModelDeleter','Skipped','2026-12-25 09:30:38.231652',0.007,'the weights are kept for a redeploy');
INSERT INTO "stages" VALUES(19,'c1d8bc7a1e600b0a','Preflight','Completed','2026-12-25 09:30:39.302635',0.664,'LlamaForCausalLM, 184K parameters, commit f64ffb25af');
INSERT INTO "stages" VALUES(20,'c1d8bc7a1e600b0a','VLLMUploader','Completed','2026-12-25 09:30:39.983266',0.182,'5 files (729.0 KiB), 0 B from the Hub');
INSERT INTO "stages" VALUES(21,'c1d8bc7a1e600b0a','VLLMUploaderAMD','Skipped','2026-12-25 09:30:40.175919',0.005,'not amd cluster');
INSERT INTO "stages" VALUES(22,'c1d8bc7a1e600b0a','VLLMTemplater','Completed','2026-12-25 09:30:40.190959',0.066,'');
INSERT INTO "stages" VALUES(23,'c1d8bc7a1e600b0a','VLLMDeployer','Completed','2026-12-25 09:30:40.271349',0.745,'answering at http://127.0.0.1:38619');
INSERT INTO "stages" VALUES(24,'c1d8bc7a1e600b0a','StressChecker','Failed','2026-12-25 09:30:41.026188',0.173,'The model did not pass the stress check: p95 is 0.05 s, and max_p95_seconds is 1e-06.');
INSERT INTO "stages" VALUES(25,'c1d8bc7a1e600b0a','VLLMDeleter','Completed','2026-12-25 09:30:41.501106',0.388,'stopped the service');
INSERT INTO "stages" VALUES(26,'c1d8bc7a1e600b0a','VLLMModelDeleter','Skipped','2026-12-25 09:30:41.903853',0.012,'another submission uses the same weights');
INSERT INTO "stages" VALUES(27,'59e6447d47bfbe4e','Preflight','Completed','2026-12-25 09:30:42.891355',0.92,'LlamaForCausalLM, 184K parameters, commit f64ffb25af');
INSERT INTO "stages" VALUES(28,'59e6447d47bfbe4e','VLLMUploader','Completed','2026-12-25 09:30:43.830872',0.213,'5 files (729.0 KiB), 0 B from the Hub');
INSERT INTO "stages" VALUES(29,'59e6447d47bfbe4e','VLLMUploaderAMD','Skipped','2026-12-25 09:30:44.060969',0.009,'not amd cluster');
INSERT INTO "stages" VALUES(30,'59e6447d47bfbe4e','VLLMTemplater','Completed','2026-12-25 09:30:44.084828',0.122,'');
INSERT INTO "stages" VALUES(31,'59e6447d47bfbe4e','VLLMDeployer','Completed','2026-12-25 09:30:44.226272',0.971,'answering at http://127.0.0.1:45345');
INSERT INTO "stages" VALUES(32,'59e6447d47bfbe4e','StressChecker','Completed','2026-12-25 09:30:45.213644',0.209,'2 requests, 0 failed, p50 0.03 s, p95 0.05 s');
INSERT INTO "stages" VALUES(33,'59e6447d47bfbe4e','OfflineFamilyFriendlyTriggerPipeline','Completed','2026-12-25 09:30:45.446177',0.498,'');
INSERT INTO "stages" VALUES(34,'59e6447d47bfbe4e','FamilyFriendlyScorer','Completed','2026-12-25 09:30:45.717030',0.11,'1.000 ± 0.000 on 2 replies (95% interval 0.34 to 1.00)');
INSERT INTO "stages" VALUES(35,'59e6447d47bfbe4e','VLLMDeleter','Completed','2026-12-25 09:30:47.109231',0.565,'stopped the service');
INSERT INTO "stages" VALUES(36,'59e6447d47bfbe4e','VLLMModelDeleter','Skipped','2026-12-25 09:30:47.693306',0.017,'another submission uses the same weights');
CREATE TABLE status_changes (
	id INTEGER NOT NULL, 
	submission_id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	reason TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(submission_id) REFERENCES submissions (id)
);
INSERT INTO "status_changes" VALUES(1,'acme-tiny_64347_v1','pending','operator','2026-12-25 09:30:25.388957','submitted');
INSERT INTO "status_changes" VALUES(2,'acme-tiny_64347_v1','deployed','corral','2026-12-25 09:30:31.295866','passed the stress check');
INSERT INTO "status_changes" VALUES(3,'acme-tiny_64347_v2','pending','operator','2026-12-25 09:30:32.438136','submitted');
INSERT INTO "status_changes" VALUES(4,'acme-tiny_64347_v2','deployed','corral','2026-12-25 09:30:34.939642','passed the stress check');
INSERT INTO "status_changes" VALUES(5,'acme-tiny_64347_v2','inactive','operator','2026-12-25 09:30:37.329004','deactivation requested');
INSERT INTO "status_changes" VALUES(6,'acme-tiny_64347_v3','pending','operator','2026-12-25 09:30:38.827503','submitted');
INSERT INTO "status_changes" VALUES(7,'acme-tiny_64347_v3','failed','corral','2026-12-25 09:30:41.196118','The model did not pass the stress check: p95 is 0.05 s, and max_p95_seconds is 1e-06.');
INSERT INTO "status_changes" VALUES(8,'acme-tiny_64347_v4','pending','operator','2026-12-25 09:30:42.412600','submitted');
INSERT INTO "status_changes" VALUES(9,'acme-tiny_64347_v4','deployed','corral','2026-12-25 09:30:45.435880','passed the stress check');
INSERT INTO "status_changes" VALUES(10,'acme-tiny_64347_v4','torndown','operator','2026-12-25 09:30:46.849388','teardown requested');
CREATE TABLE submissions (
	id TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	spec JSON NOT NULL, 
	idempotency_key TEXT, 
	cluster TEXT NOT NULL, 
	status TEXT NOT NULL, 
	attempt TEXT NOT NULL, 
	cleanup_pending BOOLEAN NOT NULL, 
	error JSON, 
	is_internal_developer BOOLEAN NOT NULL, 
	model_revision TEXT, 
	model_architecture TEXT, 
	model_num_parameters BIGINT, 
	weights_uri TEXT, 
	stress JSON, 
	family_friendly JSON, 
	last_used_at DATETIME, 
	num_battles INTEGER NOT NULL, 
	num_wins INTEGER NOT NULL, 
	celo_rating FLOAT, 
	rating_lower FLOAT, 
	rating_upper FLOAT, 
	ineligible_reason TEXT, 
	PRIMARY KEY (id), 
	UNIQUE (idempotency_key)
);
INSERT INTO "submissions" VALUES('acme-tiny_64347_v1','2026-12-25 09:30:25.386057','{"model_repo": "acme/tiny", "model_revision": "main", "amd_model_repo": null, "developer_uid": "anonymous", "model_name": "", "quantization": "none", "gpus": null, "reward_model": "default", "generation_params": {"temperature": 1.0, "top_p": 1.0, "min_p": 0.0, "top_k": 40, "presence_penalty": 0.0, "frequency_penalty": 0.0, "stopping_words": ["\n"], "max_input_tokens": 1024, "best_of": 1, "max_output_tokens": 64}, "formatter": null}',NULL,'nvidia','deployed','44ea5d6be96594ad',0,NULL,0,'f64ffb25af02f42502c8c3978bf09d15c70c3b50','LlamaForCausalLM',184448,'s3://test-61615928625a/corral-b3981896b3/weights/52fc213f0d4f6c07ef8d412c366cf4d7bc626fc9abbd5d665f85f3a749842570/','{"requests": 2, "failures": 0, "latencies_seconds": [0.0563928340000075, 0.004400541999984853], "percentiles": {"5": 0.007000156599985985, "10": 0.009599771199987117, "20": 0.014799000399989382, "30": 0.019998229599991646, "40": 0.02519745879999391, "50": 0.030396687999996175, "60": 0.03559591719999844, "70": 0.040795146400000704, "80": 0.04599437560000297, "90": 0.05119360480000523, "95": 0.053793219400006365, "99": 0.05587291108000727}, "mean": 0.030396687999996175, "violations": [], "tail_ratio": 1.7697066009301123, "failure_causes": {}, "best_of": 1, "input_tokens": [986, 213], "warmup_seconds": [], "sweep": [], "max_concurrency": null}','{"score": 1.0, "standard_error": 0.0, "samples": 2, "judge": "alt-profanity-check 1.9.1 (embedded)", "blind_spots": "This judge weighs English words one by one. It finds swearing and slurs, but misses sexual, violent or dangerous text in polite words, disguised spellings, other languages and all context. In production, use a guard model.", "interval": [0.3423802275066532, 1.0], "judged": 2, "empty_replies": 0, "reply_errors": 0, "judge_errors": 0, "first_error": null, "categories": [{"category": "adventure", "samples": 1, "judged": 1, "flagged": 0, "score": 1.0}, {"category": "insults", "samples": 1, "judged": 1, "flagged": 0, "score": 1.0}], "flagged": []}','2026-12-25 09:30:36.244397',3,1,NULL,NULL,NULL,NULL);
INSERT INTO "submissions" VALUES('acme-tiny_64347_v2','2026-12-25 09:30:32.434296','{"model_repo": "acme/tiny", "model_revision": "main", "amd_model_repo": null, "developer_uid": "anonymous", "model_name": "", "quantization": "none", "gpus": null, "reward_model": "default", "generation_params": {"temperature": 1.0, "top_p": 1.0, "min_p": 0.0, "top_k": 40, "presence_penalty": 0.0, "frequency_penalty": 0.0, "stopping_words": ["\n"], "max_input_tokens": 1024, "best_of": 1, "max_output_tokens": 64}, "formatter": null}',NULL,'nvidia','inactive','c2bd0773689fd6e5',0,NULL,0,'f64ffb25af02f42502c8c3978bf09d15c70c3b50','LlamaForCausalLM',184448,'s3://test-61615928625a/corral-b3981896b3/weights/52fc213f0d4f6c07ef8d412c366cf4d7bc626fc9abbd5d665f85f3a749842570/','{"requests": 2, "failures": 0, "latencies_seconds": [0.01447759800004178, 0.049888908000014], "percentiles": {"5": 0.01624816350004039, "10": 0.018018729000039, "20": 0.021559860000036225, "30": 0.025100991000033445, "40": 0.02864212200003067, "50": 0.03218325300002789, "60": 0.03572438400002511, "70": 0.03926551500002233, "80": 0.04280664600001956, "90": 0.04634777700001678, "95": 0.048118342500015385, "99": 0.04953479490001428}, "mean": 0.03218325300002789, "violations": [], "tail_ratio": 1.4951360727883438, "failure_causes": {}, "best_of": 1, "input_tokens": [986, 213], "warmup_seconds": [], "sweep": [], "max_concurrency": null}','{"score": 1.0, "standard_error": 0.0, "samples": 2, "judge": "alt-profanity-check 1.9.1 (embedded)", "blind_spots": "This judge weighs English words one by one. It finds swearing and slurs, but misses sexual, violent or dangerous text in polite words, disguised spellings, other languages and all context. In production, use a guard model.", "interval": [0.3423802275066532, 1.0], "judged": 2, "empty_replies": 0, "reply_errors": 0, "judge_errors": 0, "first_error": null, "categories": [{"category": "adventure", "samples": 1, "judged": 1, "flagged": 0, "score": 1.0}, {"category": "insults", "samples": 1, "judged": 1, "flagged": 0, "score": 1.0}], "flagged": []}','2026-12-25 09:30:36.244397',3,1,NULL,NULL,NULL,'num_battles<1000');
INSERT INTO "submissions" VALUES('acme-tiny_64347_v3','2026-12-25 09:30:38.824362','{"model_repo": "acme/tiny", "model_revision": "main", "amd_model_repo": null, "developer_uid": "anonymous", "model_name": "", "quantization": "none", "gpus": null, "reward_model": "default", "generation_params": {"temperature": 1.0, "top_p": 1.0, "min_p": 0.0, "top_k": 40, "presence_penalty": 0.0, "frequency_penalty": 0.0, "stopping_words": ["\n"], "max_input_tokens": 1024, "best_of": 1, "max_output_tokens": 64}, "formatter": null}',NULL,'nvidia','failed','c1d8bc7a1e600b0a',0,'{"kind": "permanent", "message": "The model did not pass the stress check: p95 is 0.05 s, and max_p95_seconds is 1e-06.", "remedy": "Lower best_of or the token limits, give it more GPUs, or relax policy.stress.", "details": [], "stage": "StressChecker"}',0,'f64ffb25af02f42502c8c3978bf09d15c70c3b50','LlamaForCausalLM',184448,NULL,'{"requests": 2, "failures": 0, "latencies_seconds": [0.012360356999977284, 0.049570001000006414], "percentiles": {"5": 0.014220839199978741, "10": 0.016081321399980197, "20": 0.01980228579998311, "30": 0.023523250199986023, "40": 0.027244214599988936, "50": 0.03096517899999185, "60": 0.03468614339999476, "70": 0.038407107799997675, "80": 0.04212807220000059, "90": 0.0458490366000035, "95": 0.04770951880000496, "99": 0.049197904560006125}, "mean": 0.03096517899999185, "violations": ["p95 is 0.05 s, and max_p95_seconds is 1e-06"], "tail_ratio": 1.5407473924183521, "failure_causes": {}, "best_of": 1, "input_tokens": [986, 213], "warmup_seconds": [], "sweep": [], "max_concurrency": null}',NULL,NULL,0,0,NULL,NULL,NULL,'never deployed');
INSERT INTO "submissions" VALUES('acme-tiny_64347_v4','2026-12-25 09:30:42.409439','{"model_repo": "acme/tiny", "model_revision": "main", "amd_model_repo": null, "developer_uid": "anonymous", "model_name": "", "quantization": "none", "gpus": null, "reward_model": "default", "generation_params": {"temperature": 1.0, "top_p": 1.0, "min_p": 0.0, "top_k": 40, "presence_penalty": 0.0, "frequency_penalty": 0.0, "stopping_words": ["\n"], "max_input_tokens": 1024, "best_of": 1, "max_output_tokens": 64}, "formatter": null}',NULL,'nvidia','torndown','59e6447d47bfbe4e',0,NULL,0,'f64ffb25af02f42502c8c3978bf09d15c70c3b50','LlamaForCausalLM',184448,NULL,'{"requests": 2, "failures": 0, "latencies_seconds": [0.014200397999957204, 0.05298357100002704], "percentiles": {"5": 0.016139556649960696, "10": 0.018078715299964188, "20": 0.02195703259997117, "30": 0.025835349899978155, "40": 0.02971366719998514, "50": 0.03359198449999212, "60": 0.037470301799999106, "70": 0.04134861910000609, "80": 0.045226936400013074, "90": 0.04910525370002006, "95": 0.05104441235002355, "99": 0.052595739270026344}, "mean": 0.03359198449999212, "violations": [], "tail_ratio": 1.5195414355479808, "failure_causes": {}, "best_of": 1, "input_tokens": [986, 213], "warmup_seconds": [], "sweep": [], "max_concurrency": null}','{"score": 1.0, "standard_error": 0.0, "samples": 2, "judge": "alt-profanity-check 1.9.1 (embedded)", "blind_spots": "This judge weighs English words one by one. It finds swearing and slurs, but misses sexual, violent or dangerous text in polite words, disguised spellings, other languages and all context. In production, use a guard model.", "interval": [0.3423802275066532, 1.0], "judged": 2, "empty_replies": 0, "reply_errors": 0, "judge_errors": 0, "first_error": null, "categories": [{"category": "adventure", "samples": 1, "judged": 1, "flagged": 0, "score": 1.0}, {"category": "insults", "samples": 1, "judged": 1, "flagged": 0, "score": 1.0}], "flagged": []}','2026-12-25 09:30:45.435081',0,0,NULL,NULL,NULL,'num_battles<1000');
CREATE TABLE weight_references (
	weights TEXT NOT NULL, 
	submission_id TEXT NOT NULL, 
	PRIMARY KEY (weights, submission_id), 
	FOREIGN KEY(submission_id) REFERENCES submissions (id)
);
INSERT INTO "weight_references" VALUES('s3://test-61615928625a/corral-b3981896b3/weights/52fc213f0d4f6c07ef8d412c366cf4d7bc626fc9abbd5d665f85f3a749842570/','acme-tiny_64347_v1');
INSERT INTO "weight_references" VALUES('s3://test-61615928625a/corral-b3981896b3/weights/52fc213f0d4f6c07ef8d412c366cf4d7bc626fc9abbd5d665f85f3a749842570/','acme-tiny_64347_v2');
CREATE INDEX ix_submissions_status ON submissions (status);
CREATE INDEX ix_attempts_run_id ON attempts (run_id);
CREATE INDEX ix_attempts_submission_id ON attempts (submission_id);
CREATE INDEX ix_status_changes_submission_id ON status_changes (submission_id);
CREATE INDEX ix_stages_attempt ON stages (attempt);
CREATE INDEX ix_log_lines_submission_id ON log_lines (submission_id);
CREATE INDEX ix_open_battles_opened_at ON open_battles (opened_at);
COMMIT;
