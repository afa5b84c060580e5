"""Reading a whole query: its target, then clause after clause."""

import re
from dataclasses import replace

from zoo.errors import QueryError
from zoo.query.form import Attribute, Condition, Description, Position, Relation, Thing
from zoo.query.places import read_place
from zoo.query.reading import plain
from zoo.query.things import ends_thing, read_attribute, read_thing
from zoo.query.tokens import Tokens
from zoo.query.words import is_a, meanings, singular, words

_MAX_WORDS = 80
_END_OF_COUNTING = re.compile(r"^(how many .+?) (?:are there|(?:can|do) you see)\b")
_JOINERS = ("and", "but", "or", ",")
_RELATION_OF_PLACE = {"top": "on", "bottom": "inside", "middle": "inside", "back": "inside"}
_ACCESSORIES = ("wears", "has")


def read(query: str) -> list[Thing]:
    """The targets, of which "cat or dog" has two.

    There are none if the model is to get the query whole: a name, or words that the grammar does not know.
    """
    text = plain(query)
    if " " not in text or "(" in text or text.count(" ") >= _MAX_WORDS:
        return []
    tokens = Tokens(_END_OF_COUNTING.sub(r"\1", text))
    is_request, start = _skip_request(tokens), tokens.at
    targets: list[Thing] = []
    while tokens:
        if not (target := read_thing(tokens)) or target.noun in words("pronouns"):
            tokens.at = start
            _refuse_mere_negation(query, tokens)
            return []
        names_a_part = target.noun in meanings("directions")  # "front of the bus"
        if (
            target.noun.isdigit()
            or (names_a_part and tokens.peek() == "of")
            or not _Clauses(tokens, target).read_all()
        ):
            return []
        targets.append(target)
        for thing in target.family():
            _name_pronoun(thing, target)
            if any(isinstance(place, Position) and not place.directions for place in thing.conditions):
                return []
    is_list = len(targets) > 1
    if is_list and not {"and", "or"} & set(tokens.words):  # A comma alone may be part of a name.
        return []
    return targets if is_list or is_request or targets[0].conditions or targets[0].count else []


def _skip_request(tokens: Tokens) -> bool:
    """ "please find", "show me"."""
    while True:
        start = tokens.at
        if not tokens.take(words("requests")):
            tokens.take(words("unsure_requests"))
            if tokens.peek() not in words("articles") and tokens.peek() not in meanings("numbers"):
                tokens.at = start
        if not tokens or tokens.at == start:
            tokens.at = start
            return start > 0


def _name_pronoun(thing: Thing, target: Thing) -> None:
    """ "the one" is another of the target's kind; or, as the target, whatever its conditions suit."""
    if thing.noun == "one":
        dressed = any(getattr(condition, "kind", "") == "wears" for condition in thing.conditions)
        thing.noun = target.noun if thing is not target else "person" if dressed else "object"
        thing.name = thing.name.removesuffix("one") + thing.noun


def _refuse_mere_negation(query: str, tokens: Tokens) -> None:
    about_anything = tokens.take(words("pronouns"))
    while tokens.take(words("fillers")):
        pass
    if tokens.take({*words("negations"), "without"}) or (about_anything and tokens.take(("but",))):
        raise QueryError(
            f"The query {query!r} says only what to leave out. Say what to look for, as in "
            '"animal that is not a dog" or "person without a hat".'
        )


class _Clauses:
    def __init__(self, tokens: Tokens, target: Thing) -> None:
        self.tokens, self.target = tokens, target
        self.owner = target
        """Of the last clause."""
        self.last: Condition | None = None

    def read_all(self) -> bool:
        """Up to the end or the next target. False if the words cannot be read as conditions."""
        tokens = self.tokens
        while tokens:
            joiner, negation, start = "", "", tokens.at
            while word := tokens.take({*_JOINERS, *words("fillers"), *words("negations")}):
                joiner = word if word in (*_JOINERS, "nor") else joiner
                negation = word if word in words("negations") else negation
            if not tokens:
                return not negation and bool(self.last)
            negated = bool(negation) or (joiner == "or" and bool(self.last and self.last.negated))
            if joiner in ("and", "or", ",") and not negation and self._next_is_a_target(joiner):
                return True
            if self._opens_sentence(tokens.words[start : tokens.at]):
                self._add(self._nearest_owner(joiner), self._sentence(start), merge=False)
            elif not self._read_clause(joiner, negation, negated):
                return False
        return True

    def _read_clause(self, joiner: str, negation: str, negated: bool) -> bool:
        owner = self.owner if joiner in ("and", "but", "or", "nor") else self._nearest_owner(joiner)
        condition = self._linked(owner) or self._attribute()
        if not condition:
            start = self.tokens.at
            is_verb = self.tokens.peek().endswith(("ing", "ed")) and self.tokens.peek() not in ("red", "bed")
            if not is_verb and (thing := read_thing(self.tokens)):
                if self._extends_last(thing, joiner, negation):
                    return True
                condition = self._bare_thing(thing, start, negation)
            else:
                condition = self._verb(owner)
        if joiner == "or" and not negated:
            return False
        condition.negated ^= negated
        self._add(owner, condition, merge=not joiner and not condition.negated)
        return True

    def _add(self, owner: Thing, condition: Condition, *, merge: bool) -> None:
        if merge and isinstance(condition, Description) and isinstance(self.last, Description):
            self.last.words += f" {condition.words}"
            return
        if not (isinstance(condition, Position) and self._completes_order(condition)):
            owner.conditions.append(condition)
        self.owner, self.last = owner, condition

    def _next_is_a_target(self, joiner: str) -> bool:
        """ "cat and dog", or "man in a hat and woman in a scarf"; but not "man in a hat and a scarf"."""
        tokens, start = self.tokens, self.tokens.at
        opens_clause = tokens.sees(meanings("relations")) or tokens.peek().endswith("ing")
        thing = None if opens_clause else read_thing(tokens)
        tokens.at = start
        if not thing or (thing.noun in meanings("colour") and self.last and not thing.conditions):
            return False
        is_person = [is_a("people", one.noun) for one in (self.target, thing)]
        if not self.last:
            return not (is_person[0] and joiner == "," and is_a("clothes", thing.noun))
        is_alike = all(is_person) or singular(thing.noun) == singular(self.target.noun)
        if isinstance(self.last, Relation):
            return is_alike and self.last.kind in _ACCESSORIES and joiner != ","
        return (joiner != "," and tokens.words[start] in words("articles")) or is_alike

    def _opens_sentence(self, skipped: list[str]) -> bool:
        """A clause with a subject of its own, as in "the ball that the boy in red is watching"."""
        following = self.tokens.peek()
        has_subject = following in words("articles") or following in ("i", "you", "we", "he", "she", "they")
        return "whose" in skipped or (has_subject and skipped[-1:] in (["that"], ["which"], ["who"]))

    def _sentence(self, start: int) -> Description:
        while self.tokens and self.tokens.peek() != ",":
            self.tokens.next()
        return Description(words=self.tokens.since(start).lstrip(", "))

    def _nearest_owner(self, joiner: str) -> Thing:
        """The thing named last, unless it is only worn or carried: "man in a hat on the left"."""
        if joiner:
            return self.target
        if isinstance(self.last, Relation) and self.last.words == "being the":
            return self.last.others[-1]  # "dogs except the one on the left"
        if isinstance(self.last, Relation) and self.last.kind not in (*_ACCESSORIES, "touches", "is"):
            other = self.last.others[-1]
            # In "man on a bike wearing a hat" it is the man who does.
            acts = self.tokens.peek().endswith("ing") or self.tokens.words[self.tokens.at - 1] == "who"
            is_person = [is_a("people", thing.noun) for thing in (self.owner, other)]
            return self.owner if acts and is_person == [True, False] else other
        return self.owner

    def _linked(self, owner: Thing) -> Condition | None:
        """A place, or a relation with the thing that it names."""
        tokens, start = self.tokens, self.tokens.at
        place = read_place(tokens)
        kind = ""
        if place and tokens.peek() == "of" and not place.rank:
            tokens.next()
            side = place.directions[-1]
            kind = _RELATION_OF_PLACE.get(side, side)
        elif place and self._ends_place(place):
            return place
        else:
            tokens.at = start
            kind = "has" if tokens.take(("without",)) else ""
            kind = kind or meanings("relations").get(tokens.take(meanings("relations")), "")
        link = tokens.since(start)
        if kind and (relation := self._relation(owner, kind, link)):
            return relation
        tokens.at = start
        return None

    def _ends_place(self, place: Position) -> bool:
        """ "on the top shelf" is no place, and "closest to the door" is a relation."""
        tokens, start = self.tokens, self.tokens.at
        if place.directions[0] in ("front", "back") and place.rank:
            return tokens.peek() not in ("to", "from", "the") and ends_thing(tokens)
        opens_clause = ends_thing(tokens) or tokens.peek().endswith("ing") or read_attribute(tokens)
        tokens.at = start
        return bool(opens_clause)

    def _relation(self, owner: Thing, kind: str, link: str) -> Condition | None:
        tokens = self.tokens
        negated = link == "without" or bool(tokens.take(("no",)))
        link = "with" if link == "without" else link
        if link == "with" and negated and meanings("relations").get(tokens.peek()) in _ACCESSORIES:
            link = tokens.next()  # "without wearing a hat"
        start = tokens.at
        colour = read_attribute(tokens) if kind in ("inside", "wears") else None
        if colour and (ends_thing(tokens) or tokens.peek().endswith("ing")):
            if not is_a("people", owner.noun):
                return replace(colour, words=f"{link} {colour.words}", negated=negated)
            clothes = Thing(noun="clothing", name=f"{colour.words} clothing", conditions=[colour], named=1)
            return Relation(words=link, kind="wears", others=[clothes], negated=negated)
        tokens.at = start
        if not (other := read_thing(tokens)):
            if not tokens.take(words("scenery")):
                return None
        elif not is_a("scenery", other.noun) and (
            kind == "has" or tokens.since(start) not in words("viewers")
        ):
            if kind in ("inside", "has") and is_a("clothes", other.noun):
                kind = "wears"
            if kind == "inside" and link.endswith("middle of") and other.plural:
                kind = "between"
            if kind in _ACCESSORIES:
                tokens.take(("on it", "in it", "inside it", "on them"))
                if not tokens.peek(1) or tokens.peek(1) in _JOINERS:
                    tokens.take(("on", "inside"))
            return Relation(words=link, kind=kind, others=[other], negated=negated)
        return Description(words=f"{link} {tokens.since(start)}", negated=negated)

    def _attribute(self) -> Attribute | None:
        start = self.tokens.at
        if (found := read_attribute(self.tokens)) and ends_thing(self.tokens):
            return found
        self.tokens.at = start
        return None

    def _extends_last(self, thing: Thing, joiner: str, negation: str) -> bool:
        """ "with a hat and a scarf", "between a cat and a dog", "without a hat or a scarf"."""
        last = self.last
        if not isinstance(last, Relation) or not joiner or negation not in ("", "nor"):
            return False
        if last.negated or joiner == "or" or last.kind == "between":
            last.others.append(thing)
        else:
            self.last = Relation(words=last.words, kind=last.kind, others=[thing])
            self.owner.conditions.append(self.last)
        return True

    def _bare_thing(self, thing: Thing, start: int, negation: str) -> Condition:
        tokens = self.tokens
        if negation == "no" or (is_a("clothes", thing.noun) and is_a("people", self.target.noun)):
            kind = "wears" if is_a("clothes", thing.noun) else "has"
            return Relation(words="with", kind=kind, others=[thing])
        if negation and (tokens.words[start] in words("articles") or thing.plural):
            return Relation(
                words="being the" if tokens.words[start] == "the" else "being", kind="is", others=[thing]
            )
        return Description(words=tokens.since(start))

    def _verb(self, owner: Thing) -> Condition:
        """With the relation that follows it, as in "sitting on a bench", or else with its object."""
        tokens, start = self.tokens, self.tokens.at
        verb = tokens.next()
        while tokens.take(("up", "down", "out", "away", "off")):
            pass
        following = tokens.at
        is_aimed = verb.startswith(("look", "fac", "star", "point", "smil", "wav"))
        if not is_aimed and isinstance(linked := self._linked(owner), Relation | Description):
            linked.words = f"{' '.join(tokens.words[start:following])} {linked.words}"
            return linked
        tokens.at = following
        if is_aimed:
            tokens.take({*words("place_links"), "into", "away from"})
            tokens.take({*meanings("directions"), *(f"the {side}" for side in meanings("directions"))})
        if not tokens.sees(meanings("relations")):
            read_thing(tokens)
        return Description(words=tokens.since(start))

    def _completes_order(self, place: Position) -> bool:
        """ "from the right" belongs to the ordinal that waits for it, however far back."""
        for thing in reversed(list(self.target.family())):
            for waiting in thing.conditions:
                if isinstance(waiting, Position) and not waiting.directions:
                    waiting.directions, waiting.words = place.directions, f"{waiting.words} {place.words}"
                    return True
        return False
