"""Which column is the user and which the item, from their names and their contents together.

A role is taken only when one column is clearly right for it. Otherwise the reader stops, and shows
the candidates.

The user is an id; failing that an e-mail address, a person's name, a session, and last an order.
The item is an id and failing that a title, or the column that holds a catalogue's ids.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from recbole_siurec.data.roles.event_types import infer_meaning
from recbole_siurec.data.roles.evidence import MIN_ROWS, ColumnSample, offer_columns
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import (
    NameRank,
    Role,
    Tier,
    assign_columns,
    rank_columns,
    rank_name,
)
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key, split_type

_FULLER_BY = 0.1  # a column wins over a better name if it is filled in this share more of the rows
_CLEAR_MATCH = 0.5  # the share of a column's values that makes it the catalogue's
_POSSIBLE_MATCH = 0.2
_FEW_VALUES = 10  # so few small numbers occur among any ids
_MAX_UNNAMED_COLUMNS = 4  # a user, an item, a rating and a time
_MAX_VALUES_PER_PERSON = 20  # such as visits; a column with fewer values names places or devices


def find_user_and_item(table: Table, roles: Sequence[Role]) -> Table:
    """Return the table with the user and the item among its roles, or stop and ask for them.

    Args:
        table: A table with the roles that flags, or a run's reading, have settled.
        roles: All the roles that are looked for.
    """
    search = _IdSearch(table, roles)
    for find in (search.find_by_name, search.find_by_contents):
        for role in search.missing_roles():
            index = find(role)
            if index is not None:
                search.settled[role.name] = index
    guessed = search.guess_by_position() if search.missing_roles() else {}
    return replace(table, roles=search.settled | guessed, guessed=frozenset(guessed))


class _IdSearch:
    """The columns of one table, and the roles that have been settled among them so far.

    Attributes:
        settled: The index of each role's column.
        has_names: Whether the columns' names mean anything.
        order_ranks: For each column that is named like an order or a session, how well.
    """

    def __init__(self, table: Table, roles: Sequence[Role]) -> None:
        self.table = table
        self.roles = {role.name: role for role in roles}
        self.settled = dict(table.roles)
        self.columns = [ColumnSample(table, index) for index in range(len(table.names))]
        # pandas calls the columns 0, 1, 2 when it has no names for them.
        self.has_names = table.named and not all(map(str.isdigit, table.names))
        self.order_ranks = rank_columns(table.names, Role("basket")) if self.has_names else {}
        self._session_ranks = self._rank_flagged_session()
        self.order_ranks |= self._session_ranks

    def _rank_flagged_session(self) -> dict[int, NameRank]:
        """Rank the column that the user has named as the session, if this table has it."""
        column = self.roles["user"].stand_in
        if column is None or not self.has_names:
            return {}
        with suppress(InputError):  # the reader of sessions tells of a column that is missing
            flagged = Role("session", column=column, required=False)
            indices = assign_columns(self.table.source, self.table.names, [flagged])
            return dict.fromkeys(indices.values(), (Tier.SESSION, -1))
        return {}

    def missing_roles(self) -> list[Role]:
        """Return those of the user and the item that have no column yet."""
        return [self.roles[name] for name in ("user", "item") if name not in self.settled]

    def find_by_name(self, role: Role) -> int | None:
        """Return the column whose name fits best, if any fits. Stop if its contents cast doubt."""
        ranks = self._rank_names(role)
        if not ranks:
            return None
        candidates = [self.columns[index] for index in sorted(ranks, key=ranks.__getitem__)]
        best = candidates[0]
        if ranks[best.index][0] == Tier.EXACT and split_type(self.table.names[best.index])[1]:
            return best.index  # RecBole's own header
        if len(candidates) > 1:
            candidates = self._narrow_by_contents(role, candidates, ranks)

        best, *others = candidates
        tied = [column for column in others if ranks[column.index] == ranks[best.index]]
        if not all(map(best.is_same_as, tied)):
            raise self._ask(role, [best, *tied], "several columns could be")
        rivals = self._find_rivals(role, best, ranks[best.index])
        if not rivals:
            return best.index
        index = self.find_by_contents(role)
        if index is None:
            raise self._ask(role, [*rivals, best], "no column is clearly")
        return index

    def find_by_contents(self, role: Role) -> int | None:
        """Return the only column that holds the expected ids, or ids that are spelt as such."""
        columns = self._unexplained_columns()
        if role.expected is not None:
            shares = {
                column.index: column.share_among(role.expected())
                for column in columns
                if column.cell_type == "text" or len(column.distinct) > _FEW_VALUES
            }
            matching = [index for index, share in shares.items() if share >= _POSSIBLE_MATCH]
            if len(matching) == 1 and shares[matching[0]] >= _CLEAR_MATCH:
                return matching[0]
        shaped = [column.index for column in columns if column.is_shaped_like(role.name)]
        return shaped[0] if len(shaped) == 1 else None

    def guess_by_position(self) -> dict[str, int]:
        """Return the columns of the missing roles, or stop.

        Without a header, the user comes before the item. With one, one column must be left.
        """
        missing = self.missing_roles()
        free = self._free_columns()
        if self.has_names:
            if len(free) > 1:
                free = self._unexplained_columns()
            is_clear = len(missing) == len(free) == 1
            # A handful of values is rather a shop or a channel than a person or a product.
            if is_clear and len(free[0].ids) >= _FEW_VALUES * MIN_ROWS:
                is_clear = len(free[0].distinct) >= _FEW_VALUES
        else:
            is_clear = len(missing) <= len(free) <= _MAX_UNNAMED_COLUMNS
        if not is_clear:
            raise self._ask_for_missing(missing, free or self._free_columns())
        return {role.name: column.index for role, column in zip(missing, free, strict=False)}

    def _free_columns(self) -> list[ColumnSample]:
        taken = self.settled.values()
        return [column for column in self.columns if column.name and column.index not in taken]

    def _unexplained_columns(self) -> list[ColumnSample]:
        """Return the free columns that could hold ids, and whose names say nothing else."""
        other_roles = [role for name, role in self.roles.items() if name in ("rating", "time")]
        other_roles.append(Role("position"))
        return [
            column
            for column in self._free_columns()
            if not any(rank_name(role, column.name) for role in other_roles)
            and not self._is_order(column)
            and column.could_be_id
        ]

    def _is_order(self, column: ColumnSample) -> bool:
        return column.index in self.order_ranks

    def _rank_names(self, role: Role) -> dict[int, NameRank]:
        """Return the rank of each free column whose name fits the role.

        For the user, a column of e-mail addresses rises, and one of people's names falls.
        """
        if not self.has_names:
            return {}
        free = self._free_columns()
        all_ranks = rank_columns(self.table.names, role)
        if role.name == "user":
            all_ranks = self._session_ranks | all_ranks
        ranks = {
            column.index: all_ranks[column.index] for column in free if column.index in all_ranks
        }
        if role.name != "user":
            return ranks
        email_columns = [column for column in free if column.holds_emails]
        for column in free:
            tier, _ = ranks.get(column.index, (Tier.WEAK, 0))
            if tier > Tier.EMAIL and column in email_columns:
                ranks[column.index] = (Tier.EMAIL, 1)
            elif tier == Tier.PLAIN and _holds_personal_names(column, email_columns):
                ranks[column.index] = (Tier.LABEL, 0)
        return ranks

    def _narrow_by_contents(
        self, role: Role, candidates: list[ColumnSample], ranks: dict[int, NameRank]
    ) -> list[ColumnSample]:
        """Return the candidates that the contents leave, still in the order of their names."""
        sound = [column for column in candidates if not self._is_flawed(role, column)]
        # An order is better than a flawed column only if that column is empty.
        has_sound_id = not all(map(self._is_order, sound))
        if sound and (has_sound_id or not len(candidates[0].distinct)):
            candidates = sound
        if role.expected is not None:
            expected = role.expected()
            matching = [
                column for column in candidates if column.share_among(expected) >= _POSSIBLE_MATCH
            ]
            candidates = matching or candidates
        # Guests have no customer id, but every row has an order: that is no reason to take it.
        # Nor is a name as good as an id, unless the id is mostly missing.
        peers = [column for column in candidates if not self._is_order(column)]
        if candidates[0].is_mostly_filled:
            peers = [column for column in peers if ranks[column.index][0] < Tier.LABEL]
        fullest = max((column.filled_share for column in peers), default=0)
        return [column for column in candidates if column.filled_share >= fullest - _FULLER_BY]

    def _is_flawed(self, role: Role, column: ColumnSample) -> bool:
        """Return whether the column is constant, or tells rows or orders apart and not people."""
        if len(column.distinct) < min(2, len(column.ids)):
            return True
        if self._is_order(column):
            return False
        if column.identifies_rows:
            return True
        if role.name != "user" or len(column.distinct) < MIN_ROWS:
            return False
        # Some shops give out a new customer id with every order.
        orders = [self.columns[index] for index in self.order_ranks]
        return any(order.is_mostly_filled and column.is_same_as(order) for order in orders)

    def _find_rivals(self, role: Role, column: ColumnSample, rank: NameRank) -> list[ColumnSample]:
        """Return the columns without a telling name that may be better than a doubtful one."""
        if len(column.ids) < MIN_ROWS:
            return []
        has_weak_name = rank[0] >= Tier.SESSION
        has_odd_contents = self._has_odd_contents(role, column, rank)
        if not has_weak_name and not has_odd_contents:
            return []
        other_role = self.roles["item" if role.name == "user" else "user"]
        rivals = [
            rival
            for rival in self._unexplained_columns()
            if rival is not column
            and not rank_name(other_role, rival.name)
            and rival.is_mostly_filled
            and len(rival.distinct) >= _FEW_VALUES
            and not rival.identifies_rows
        ]
        n_values = len(column.distinct)
        if role.name == "item":
            return [rival for rival in rivals if has_odd_contents or len(rival.distinct) > n_values]
        # A person stays the same within a visit.
        if self.order_ranks:
            visits = self.columns[min(self.order_ranks, key=self.order_ranks.__getitem__)]
            rivals = [rival for rival in rivals if visits.determines(rival)]
        return [
            rival for rival in rivals if _MAX_VALUES_PER_PERSON * len(rival.distinct) > n_values
        ]

    def _has_odd_contents(self, role: Role, column: ColumnSample, rank: NameRank) -> bool:
        """Return whether the column tells rows apart, or is mostly blank without a reason."""
        if column.identifies_rows:
            return True
        if column.filled_share >= 0.5 or rank[0] == Tier.EXPORT:
            return False
        if role.name == "user":
            return True
        # In a log of all types of event, most rows may well be about no item.
        meanings = (infer_meaning(self.table, free.index) for free in self._free_columns())
        return "event" not in meanings

    def _ask(self, role: Role, columns: list[ColumnSample], cause: str) -> InputError:
        """Return the error that offers these columns for a role."""
        offered = offer_columns(self.table, role.flag, [column.index for column in columns])
        return InputError(f"{self.table.source}: {cause} the {role.name}. Add {offered}.")

    def _ask_for_missing(self, missing: list[Role], columns: list[ColumnSample]) -> InputError:
        """Return the error for roles that nothing points to, which offers these columns."""
        source = self.table.source
        if len(self.columns) == 1:
            return InputError(
                f"{source}: only one column was found. Name the separator with --field_separator."
            )
        flags = " and ".join(role.flag for role in missing)
        if self.has_names:
            wanted = " or ".join(f"the {role.name}" for role in missing)
            cause = f"no column is named like {wanted}. Name the columns with {flags}"
        else:
            cause = (
                f"{len(self.columns)} columns and no header. Use --format=baskets if each line is "
                f"a list of items, or number the columns from 1 with {flags}"
            )
        offered = offer_columns(self.table, missing[0].flag, [column.index for column in columns])
        if offered:
            cause += f": {offered}"
        return InputError(f"{source}: {cause}.")


def _holds_personal_names(column: ColumnSample, email_columns: list[ColumnSample]) -> bool:
    """Return whether a column such as `customer` holds names, which several people may share."""
    if column.holds_names:
        return True
    if column.cell_type != "text" or name_key(column.name).endswith("id"):
        return False
    return any(
        emails.determines(column) and not column.determines(emails) for emails in email_columns
    )
