"""Who is in the cluster, and who administers it. Each change needs an admin key."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from sayso.node import memory
from sayso.node.core.operations.base import Base
from sayso.node.core.operations.declaration import operation
from sayso.node.memory import views
from sayso.store.errors import Invalid

DAY_S = 86_400.0
MAX_SEEDS = 4


class MemberOperations(Base):
    @operation("POST /v1/invitations", owner_only=True, repeatable=False)
    async def invite(
        self, name: str, *, again: bool = False, fleet: int = 0, expires_in: float = DAY_S, seeds: Sequence[str] = ()
    ) -> str:
        """A secret token with which one machine joins as `name`, within `expires_in` seconds.

        With `fleet`, up to that many join, and `name` is their prefix. `seeds` are further addresses of members.
        """
        if isinstance(seeds, str) or len(seeds) > MAX_SEEDS:
            raise Invalid(f"give a list of up to {MAX_SEEDS} seeds")
        for seed in seeds:
            memory.joining.check_address(seed)
        issue = partial(memory.joining.invite, name=name, again=again, fleet=fleet, lasts_s=expires_in)
        if again:
            await self._core.health.catch_up()
        key, diffs = await self._session.commit(issue)
        return self._core.context.driver.token(key, diffs, seeds)

    @operation("GET /v1/invitations", owner_only=True, load="list")
    async def invitations(self) -> list[views.Invitation]:
        return await self._session.view(lambda reader: memory.joining.invitations(reader.txn, reader.now_us))

    @operation("POST /v1/invitations/revoke", owner_only=True)
    async def revoke_invitation(self, invitation: str) -> views.Invitation:
        """By its id or its name. The nodes that have joined with it stay."""
        await self._core.health.catch_up()
        return await self._session.commit(lambda change: memory.joining.revoke(change, invitation))

    @operation("POST /v1/remove", owner_only=True, load="slow")
    async def remove(
        self, name: str, *, undo: bool = False, since: datetime | None = None, force: bool = False
    ) -> views.Status:
        """Shut a node out. What the cluster holds from it stands, if dated before `since`, and nothing else counts.

        `force` removes even the last holder of a private namespace.
        """
        await self._core.health.catch_up()
        await self._session.commit(lambda change: memory.joining.remove(change, name, undo, since, force))
        return self._core.health.status()

    @operation("POST /v1/distrust", owner_only=True, load="slow")
    async def distrust(self, who: str, *, undo: bool = False, since: datetime | None = None) -> views.Status:
        """Make nothing count that a node or one `agent@node` signs, but what the cluster holds from before `since`."""
        if since:
            await self._core.health.catch_up()
        await self._session.commit(lambda change: memory.administration.distrust(change, who, undo, since))
        return self._core.health.status()

    @operation("GET /v1/admin-keys", owner_only=True)
    async def admin_keys(self) -> list[views.AdminKey]:
        context = self._core.context
        own = context.driver.describe().admin_key
        return await self._session.view(lambda it: memory.administration.admin_keys(it.txn, context.replica, own))

    @operation("POST /v1/admin-keys", owner_only=True, repeatable=False)
    async def add_admin_key(self, public_key: str) -> list[views.AdminKey]:
        """An Ed25519 public key, in hexadecimal."""
        await self._session.commit(lambda change: memory.administration.appoint(change, public_key))
        return await self.admin_keys()

    @operation("POST /v1/admin-keys/{key_id}/retire", owner_only=True, load="slow")
    async def retire_admin_key(self, key_id: str, *, since: datetime | None = None) -> list[views.AdminKey]:
        """Another key than this node's. What the cluster holds from it stands, if dated before `since`."""
        await self._core.health.catch_up()
        await self._session.commit(lambda change: memory.administration.retire(change, key_id, since))
        return await self.admin_keys()

    @operation("POST /v1/admin-keys/replace", owner_only=True, repeatable=False, load="slow")
    async def replace_admin_key(self, *, since: datetime | None = None) -> list[views.AdminKey]:
        """Put a new key in this node's admin.key, and retire the old one."""
        old = await self._session.commit(lambda change: change.admin().key.public)

        async def appoint(key: bytes) -> None:
            await self._session.commit(lambda change: memory.administration.appoint(change, key.hex()))

        await self._core.context.driver.replace_admin_key(appoint)
        return await self.retire_admin_key(old.hex(), since=since)
