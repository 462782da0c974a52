"""The statuses that Kubernetes' own controllers would write."""

NOW = "2026-01-01T00:00:00Z"


def job_ending(how):
    first = {"Complete": "SuccessCriteriaMet", "Failed": "FailureTarget"}[how]
    status = {"startTime": NOW, "conditions": [{"type": each, "status": "True"} for each in (first, how)]}
    return {**status, "completionTime": NOW} if how == "Complete" else status


def rolled_out(deployment):
    counts = dict.fromkeys(
        ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), deployment.spec.replicas
    )
    return {"observedGeneration": deployment.metadata.generation, **counts}
