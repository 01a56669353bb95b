"""A node of an earlier release, played from its transcript over a real TLS link. It imports nothing of sayso."""

import socket
import ssl

import msgpack
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.compat import protocol_v1

PATIENCE_S = 60


def credentials_from_invitation(token, file):
    invited = protocol_v1.read_invitation(token)
    key = Ed25519PrivateKey.from_private_bytes(invited.seed).private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )
    file.write_bytes(key + ssl.DER_cert_to_PEM_cert(invited.certificate).encode())
    return file


def credentials_from_directory(directory, file):
    file.write_bytes((directory / "node.key").read_bytes() + (directory / "node.crt").read_bytes())
    return file


class OldPeer:
    """Reads every frame that comes as version 1 does, and fails on one that it cannot read."""

    def __init__(self, address, credentials, authority):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.minimum_version, tls.check_hostname = ssl.TLSVersion.TLSv1_3, False
        tls.load_verify_locations(cadata=authority)
        tls.load_cert_chain(credentials)
        host, _, port = address.rpartition(":")
        self._socket = tls.wrap_socket(socket.create_connection((host, int(port)), PATIENCE_S))
        self._file = self._socket.makefile("rb")
        self._unread = {part: [] for part in protocol_v1.PARTS}
        self._handled_bytes = 0
        self.heard = set()
        self.diffs = {}

    def close(self):
        self._file.close()
        self._socket.close()

    def say(self, **parts):
        self._send(msgpack.packb(parts))

    def replay(self, data):
        """Sends a recorded frame unchanged, once the node has said what it is a reply to."""
        frame = protocol_v1.read_frame(data)
        if frame.get("answer", {}).get("diffs"):
            self.hear("ask")
        if "want" in frame:
            self.hear("have")
        self._send(data)
        for part, reply in (("hello", "hello"), ("have", "want"), ("ask", "answer")):
            if part in frame:
                self.hear(reply)

    def hear(self, part):
        """The next such part that the node sends."""
        while not self._unread[part]:
            self._read()
        return self._unread[part].pop(0)

    def hear_of(self, diff_id):
        while diff_id not in self.diffs:
            self._read()
        return self.diffs[diff_id]

    def pull(self):
        """Syncs as a node that holds nothing. Returns the ids that came."""
        ranges, ids = [protocol_v1.EVERYTHING], set()
        while ranges:
            self.say(ask=[[low, high, None, []] for low, high, *_ in ranges])
            answer = self.hear("answer")
            ids |= {protocol_v1.read_diff(data).id for data in answer["diffs"]}
            ranges = answer["ranges"]
        return ids

    def _send(self, data):
        self._socket.sendall(len(data).to_bytes(4) + data)

    def _read(self):
        data = self._file.read(int.from_bytes(self._file.read(4)))
        assert data, f"the node closed the link: {self._unread['bye']}"
        frame = protocol_v1.read_frame(data)
        self.heard |= frame.keys()
        self.diffs |= {diff.id: diff for diff in protocol_v1.diffs_in(frame)}
        for part, value in frame.items():
            self._unread[part].append(value)
        self._handled_bytes += len(data)
        if frame.keys() - {"ack"} and "bye" not in frame:
            self.say(ack=self._handled_bytes)
