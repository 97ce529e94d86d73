"""Which column is the user and which the item, from their names and their contents together.

A role is taken only when one column is clearly right for it. Otherwise the reader stops, and shows
the candidates.
"""

from collections.abc import Sequence
from dataclasses import replace

from recbole_siurec.data.roles.event_kinds import meaning_of
from recbole_siurec.data.roles.evidence import FEWEST_ROWS, Contents, choices
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Rank, Role, Tier, key_of, rank_of, ranks_in, split_type
from recbole_siurec.io.columns import Table

_FULLER = 0.1  # a column wins over a better name if it is filled in this share more of the rows
_MATCHED = 0.5  # the share of a column's values that makes it the catalogue's
_UNMATCHED = 0.2
_FEW_VALUES = 10  # so few small numbers occur among any ids
_MOST_UNNAMED = 4  # columns: a user, an item, a rating and a time


def settle_ids(table: Table, roles: Sequence[Role]) -> Table:
    """Return the table with the user and the item among its roles, or stop and ask for them."""
    return _Search(table, roles).run()


def _is_name(column: Contents, emails: list[Contents]) -> bool:
    """Return whether a column such as `customer` holds names, which several people may share."""
    may_be_name = column.kind == "text" and not key_of(column.name).endswith("id")
    is_shared = any(email.determines(column) and not column.determines(email) for email in emails)
    return column.holds_names or (may_be_name and is_shared)


class _Search:
    """The columns of one table, and the roles that have been found among them so far."""

    def __init__(self, table: Table, roles: Sequence[Role]) -> None:
        self.table = table
        self.roles = {role.name: role for role in roles}
        self.found = dict(table.roles)
        self.columns = [Contents(table, index) for index in range(len(table.names))]
        # pandas calls the columns 0, 1, 2 when it has no names for them.
        self.has_names = table.named and not all(map(str.isdigit, table.names))
        self.visits = ranks_in(table.names, Role("basket")) if self.has_names else {}

    def run(self) -> Table:
        for choose in (self._by_name, self._by_contents):
            for role in self._missing():
                if (index := choose(role)) is not None:
                    self.found[role.name] = index
        guessed = self._by_position() if self._missing() else {}
        return replace(self.table, roles=self.found | guessed, guessed=frozenset(guessed))

    def _missing(self) -> list[Role]:
        return [self.roles[name] for name in ("user", "item") if name not in self.found]

    def _free(self) -> list[Contents]:
        return [x for x in self.columns if x.name and x.index not in self.found.values()]

    def _unexplained(self) -> list[Contents]:
        """Return the free columns that could hold ids, and whose names say nothing else."""
        others = [role for name, role in self.roles.items() if name in ("rating", "time")]
        return [
            column
            for column in self._free()
            if not any(rank_of(role, column.name) for role in others)
            and column.index not in self.visits
            and column.could_be_id
        ]

    def _by_name(self, role: Role) -> int | None:
        ranks = self._named_candidates(role)
        if not ranks:
            return None
        best = min(ranks, key=ranks.__getitem__)
        if ranks[best][0] == Tier.EXACT and split_type(self.table.names[best])[1]:
            return best  # RecBole's own header
        candidates = [self.columns[index] for index in sorted(ranks, key=ranks.__getitem__)]
        if len(candidates) > 1:
            candidates = self._narrow(role, candidates, ranks)
        first, *others = candidates
        tied = [x for x in others if ranks[x.index] == ranks[first.index]]
        if not all(map(first.is_same_as, tied)):
            raise self._question(role, [first, *tied], "several columns could be")
        rivals = self._rivals(role, first, ranks[first.index])
        if not rivals:
            return first.index
        if (evident := self._by_contents(role)) is not None:
            return evident
        raise self._question(role, [*rivals, first], "no column is clearly")

    def _named_candidates(self, role: Role) -> dict[int, Rank]:
        if not self.has_names:
            return {}
        ranks = ranks_in(self.table.names, role)
        ranks = {x.index: ranks[x.index] for x in self._free() if x.index in ranks}
        if role.name != "user":
            return ranks
        emails = [column for column in self._free() if column.holds_emails]
        for column in self._free():
            tier = ranks.get(column.index, (Tier.WEAK, 0))[0]
            if tier > Tier.EMAIL and column in emails:
                ranks[column.index] = Tier.EMAIL, 1
            elif tier == Tier.PLAIN and _is_name(column, emails):
                ranks[column.index] = Tier.LABEL, 0
        return ranks

    def _narrow(
        self, role: Role, candidates: list[Contents], ranks: dict[int, Rank]
    ) -> list[Contents]:
        """Return the candidates, still in the order of their names, that the contents leave."""
        sound = [x for x in candidates if not self._is_flawed(role, x)]
        if any(x.index not in self.visits for x in sound) or not len(candidates[0].distinct):
            candidates = sound or candidates
        if role.expected is not None:
            matched = [x for x in candidates if x.share_among(role.expected()) >= _UNMATCHED]
            candidates = matched or candidates
        # Guests have no customer id, but every row has an order: that is no reason to take it.
        # Nor is a name as good as an id, unless the id is mostly missing.
        first = candidates[0]
        peers = [x for x in candidates if x.index not in self.visits]
        if first.filled_share > 0.5:
            peers = [x for x in peers if ranks[x.index][0] < Tier.LABEL]
        fullest = max((x.filled_share for x in peers), default=0)
        return [x for x in candidates if x.filled_share >= fullest - _FULLER]

    def _is_flawed(self, role: Role, column: Contents) -> bool:
        """Return whether the column tells rows or orders apart, and not people or things."""
        if len(column.distinct) < min(2, len(column.ids)):
            return True
        if column.index in self.visits:
            return False
        if column.numbers_rows or column.never_repeats:
            return True
        if role.name != "user" or len(column.distinct) < FEWEST_ROWS:
            return False
        # Some shops give out a new customer id with every order.
        orders = [self.columns[index] for index in self.visits]
        return any(order.filled_share > 0.5 and column.is_same_as(order) for order in orders)

    def _rivals(self, role: Role, column: Contents, rank: Rank) -> list[Contents]:
        """Return the columns without a telling name that may be better than a doubtful one."""
        if len(column.ids) < FEWEST_ROWS:
            return []
        is_weak = rank[0] >= Tier.SESSION
        is_doubtful = column.numbers_rows or column.never_repeats
        if column.filled_share < 0.5 and rank[0] != Tier.EXPORT:
            # In a log of all kinds of event, most rows may well be about no item.
            has_kinds = any(meaning_of(self.table, x.index) == "event" for x in self._free())
            is_doubtful |= role.name == "user" or not has_kinds
        if not is_weak and not is_doubtful:
            return []
        other_role = self.roles["item" if role.name == "user" else "user"]
        rivals = [
            other
            for other in self._unexplained()
            if other is not column
            and not rank_of(other_role, other.name)
            and other.filled_share > 0.5
            and len(other.distinct) >= _FEW_VALUES
            and not other.numbers_rows
            and not other.never_repeats
        ]
        if role.name == "item":
            return [x for x in rivals if is_doubtful or len(x.distinct) > len(column.distinct)]
        # A person stays the same within a visit, and there are many people to a place or a device.
        visit = min(self.visits, key=self.visits.__getitem__, default=None)
        if visit is not None:
            rivals = [x for x in rivals if self.columns[visit].determines(x)]
        return [x for x in rivals if 20 * len(x.distinct) > len(column.distinct)]

    def _by_contents(self, role: Role) -> int | None:
        """Return the only column that holds the expected ids, or ids that are spelt as such."""
        columns = self._unexplained()
        if role.expected is not None:
            telling = [x for x in columns if x.kind == "text" or len(x.distinct) > _FEW_VALUES]
            shares = {x.index: x.share_among(role.expected()) for x in telling}
            matched = [index for index, share in shares.items() if share >= _UNMATCHED]
            if len(matched) == 1 and shares[matched[0]] >= _MATCHED:
                return matched[0]
        shaped = [x.index for x in columns if x.is_shaped_like(role.name)]
        return shaped[0] if len(shaped) == 1 else None

    def _by_position(self) -> dict[str, int]:
        """Without a header, the user comes before the item. With one, one column must be left."""
        missing = self._missing()
        free = self._free()
        if self.has_names:
            free = self._unexplained() if len(free) > 1 else free
            is_clear = len(missing) == len(free) == 1
            # A handful of values is rather a shop or a channel than a person or a product.
            if is_clear and len(free[0].ids) >= _FEW_VALUES * FEWEST_ROWS:
                is_clear = len(free[0].distinct) >= _FEW_VALUES
        else:
            is_clear = len(missing) <= len(free) <= _MOST_UNNAMED
        if is_clear:
            return {role.name: x.index for role, x in zip(missing, free, strict=False)}
        if len(self.columns) == 1:
            raise InputError(
                f"{self.table.source}: only one column was found. Name the separator with "
                "--field_separator."
            )
        indices = [x.index for x in free or self._free()]
        roles = " or ".join(f"the {role.name}" for role in missing)
        flags = " and ".join(role.flag for role in missing)
        if self.has_names:
            cause = f"no column is named like {roles}. Name the columns with {flags}"
        else:
            cause = (
                f"{len(self.columns)} columns and no header. Use --format=baskets if each line is "
                f"a list of items, or number the columns from 1 with {flags}"
            )
        offered = choices(self.table, missing[0].flag, indices)
        raise InputError(f"{self.table.source}: {cause}{f': {offered}' if offered else ''}.")

    def _question(self, role: Role, columns: list[Contents], cause: str) -> InputError:
        offered = choices(self.table, role.flag, [column.index for column in columns])
        return InputError(f"{self.table.source}: {cause} the {role.name}. Add {offered}.")
