"""What /metrics reports. Each node has its own registry, since a process may hold several."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"sayso_{name}", meaning, labels, registry=self.registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"sayso_{name}", meaning, registry=self.registry)

        self.candidates = counter("candidates_considered", "Pairs of cells put to the classifier.")
        self.detections = counter("detections", "Pairs that the classifier found related.", "stance", "detector")
        self.model_failures = counter("model_failures", "Calls to a model that failed, and will be retried.", "stage")
        self.check_seconds = Histogram(
            "sayso_check_seconds", "Time to check one cell against its neighbours.", registry=self.registry
        )
        self.diffs_sent = counter("diffs_sent", "Diffs sent to peers, by push or sync.")
        self.diffs_received = counter("diffs_received", "Diffs received from peers, including those then dropped.")
        self.diffs_dropped = counter("diffs_dropped", "Diffs not stored, and pushes left to sync.", "reason")
        self.diffs_over_rate = counter("diffs_over_rate", "Diffs not relayed, as their signer sent too many.", "node")
        self.links_refused = counter("links_refused", "Incoming connections that failed the TLS handshake.")
        self.backlog = gauge("backlog", "Cells waiting to be embedded or checked.")
        self.peers = gauge("peers", "Peers linked to this node.")
        self.cells = gauge("cells", "Cells held, other than forgotten ones.")
        self.diffs = gauge("diffs", "Diffs held.")
        self.behind = gauge("diffs_behind", "How many more diffs the fullest linked peer holds.")
