x-shared: &shared
  ports: ["127.0.0.1:7860:7860"]
  volumes: ["tuneproof:/data"]
  environment: [TUNEPROOF_PASSWORD, TUNEPROOF_API_KEY, HF_TOKEN, HF_ENDPOINT]
  init: true # jobs' supervisors are nobody's children, so something must reap them
  shm_size: 8gb # NCCL and vLLM
  restart: unless-stopped

services:
  cuda:
    <<: *shared
    build: { context: ., target: cuda }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]
  cpu:
    <<: *shared
    build: { context: ., target: cpu }
    profiles: [cpu]

volumes:
  tuneproof:
