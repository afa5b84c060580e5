"""Reading a noun with the words before it: "the two big red buses"."""

from zoo.query.captions import is_verb
from zoo.query.form import Attribute, Condition, Position, Size, Thing
from zoo.query.places import counts_from_a_side, read_directions, read_place
from zoo.query.tokens import Tokens
from zoo.query.words import is_a, meanings, singular, words

_JOINERS = ("and", "or", ",", "&")


def read_thing(tokens: Tokens) -> Thing | None:
    """Nothing is consumed unless a noun is found."""
    start = tokens.at
    while tokens.take(words("articles")):
        pass
    conditions: list[Condition] = []
    name: list[str] = []
    noun: list[str] = []
    count = None
    while tokens:
        before = tokens.at
        if not noun and not count and (count := _read_count(tokens)):
            tokens.take(("other",))
            continue
        first = not noun and not (name and is_a("clothes", tokens.peek()))  # Not "a white top facing us".
        if all(map(_is_adjective, noun)) and (found := _read_modifier(tokens, first=first)):
            conditions.append(found)
            if not isinstance(found, Position) and not found.negated:
                name.append(found.words)
        elif _continues_noun(tokens, noun):
            noun.append(tokens.next())
            name.append(noun[-1])
        elif not noun and conditions and tokens.take((",",)):
            continue
        if tokens.at == before:
            break
    if not noun:
        tokens.at = start
        return None
    head = noun[noun.index("of") - 1] if "of" in noun[1:] else noun[-1]
    plural = singular(head) != head or bool(count and count > 1)
    return Thing(
        noun=" ".join(noun),
        name=" ".join(name),
        plural=plural,
        count=count,
        conditions=conditions,
        named=len(conditions),
    )


def read_attribute(tokens: Tokens) -> Attribute | None:
    """ "dark red", "black and white", "wooden"."""
    start = tokens.at
    for kind in ("colour", "material"):
        values: list[str] = []
        either, end = False, start
        while True:
            joiner = tokens.take(_JOINERS) if values else ""
            tokens.take(words("shades") if kind == "colour" else ("made of", "made from"))
            # "orange" after a colour is the fruit, and "glass" after a material is the vessel.
            if not (value := tokens.take(meanings(kind))) or (values and not joiner and ends_thing(tokens)):
                break
            tokens.take(("colored", "coloured", "in color", "in colour"))
            values.append(value)
            either, end = either or joiner == "or", tokens.at
        tokens.at = end
        if values:
            return Attribute(words=tokens.since(start), kind=kind, values=tuple(values), either=either)
    return None


def ends_thing(tokens: Tokens) -> bool:
    """Whether no noun can stand next."""
    word = tokens.peek()
    if " " in word:
        return False
    stops = ("links", "articles", "fillers", "negations")
    return not word or word in _JOINERS or any(word in words(kind) for kind in stops) or _is_link(tokens)


def _is_adjective(word: str) -> bool:
    by_ending = word.endswith(("ed", "ing", "y", "ful", "ish")) and not is_a("people", word)
    return by_ending or word in words("adjectives")


def _is_link(tokens: Tokens) -> bool:
    """A relation's own words. "cutting board" and "closest dog" have one too, so more must follow."""
    link = tokens.sees(meanings("relations"))
    return " " in link or bool(link and tokens.peek(1) in words("articles"))


def _read_count(tokens: Tokens) -> int | None:
    start, word = tokens.at, tokens.next()
    number = meanings("numbers").get(word, word)
    if number.isascii() and number.isdigit() and len(number) < 4:
        following, count = tokens.at, int(number)
        tokens.take(("other",))
        while not ends_thing(tokens):
            noun = tokens.next()
            # "four leaf clover" counts nothing, and "the one standing" has no noun.
            if (
                singular(noun) != noun or noun in meanings("plurals")
                if count > 1
                else not noun.endswith("ing")
            ):
                tokens.at = following
                return count or None
    tokens.at = start
    return None


def _read_modifier(tokens: Tokens, *, first: bool) -> Condition | None:
    start = tokens.at
    negated = first and bool(tokens.take(("not", "non")))
    found: Condition | None = read_attribute(tokens)
    if not found and first and not negated:
        if size := tokens.take(meanings("sizes")):
            found = Size(words=size, direction=meanings("sizes")[size])
        elif found := read_directions(tokens):
            tokens.take(("side", "hand side"))
            found.words = tokens.since(start)
        elif tokens.peek() in meanings("ordinals") and counts_from_a_side(tokens):
            word = tokens.next()
            found = Position(words=word, directions=(), rank=int(meanings("ordinals")[word]))
    after_comma = tokens.peek() == "," and (
        tokens.peek(1) in meanings("colour") or tokens.peek(1) in meanings("material")
    )
    # With no noun after it, the word is itself the noun: "an orange", "a wine glass", "a white top".
    if not found or (ends_thing(tokens) and not (first and after_comma)) or _is_noun_itself(found, tokens):
        tokens.at = start
        return None
    found.negated = negated
    return found


def _is_noun_itself(found: Condition, tokens: Tokens) -> bool:
    start, verb = tokens.at, is_verb(tokens.peek(), ["thing"], tokens.peek(1))
    followed_by_place = read_place(tokens) is not None and ends_thing(tokens)
    tokens.at = start
    acts = verb and tokens.peek().endswith(("ing", "ed")) and tokens.peek(1) in words("links")
    return not isinstance(found, Size) and (followed_by_place or acts)


def _continues_noun(tokens: Tokens, noun: list[str]) -> bool:
    word, start = tokens.peek(), tokens.at
    if not noun:
        return not ends_thing(tokens) and meanings("relations").get(word) != "wears"
    if word == "of":  # "cup of coffee" is a name, and "head of the left horse" a relation.
        tokens.next()
        is_name = not ends_thing(tokens) and not _read_modifier(tokens, first=True)
        tokens.at = start
        return is_name
    if noun[-1] == "of":
        return True
    if ends_thing(tokens):
        return False
    if " " in word:
        return not is_a("people", noun[-1])
    is_place = read_place(tokens) is not None
    tokens.at = start
    attribute = read_attribute(tokens)
    tokens.at = start
    if is_a("people", noun[-1]) or is_a("clothes", noun[-1]):
        # A colour then opens what is worn, as in "tall man red shirt".
        acts = word.endswith("ing") and word not in words("nouns") and not is_a("clothes", word)
        if acts or (attribute and attribute.kind == "colour"):
            return False
    says_attribute = attribute is not None and attribute.words.endswith(("color", "colour"))
    return not (is_place or says_attribute or is_verb(word, noun, tokens.peek(1)))
