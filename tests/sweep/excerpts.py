"""Cuts dumped programs down to chosen results, and joins such excerpts into one program.

libtpu takes far longer over a program than the CPU plugin does, and most samples differ only in their sizes.
"""

import re
from dataclasses import dataclass

NAME = re.compile(r"%v\d+")
TYPE = re.compile(r"tensor<(?:[^<>]|<\w+>)*>")
# Their attributes say only where elements go.
MOVES = {"reshape", "broadcast_in_dim", "transpose", "slice", "concatenate", "constant", "iota", "reverse"}


def dtypes_in(text):
    return tuple(dict.fromkeys(re.sub(r"tensor<(\d+x)*|>$", "", found) for found in TYPE.findall(text)))


def attribute_forms(text):
    """Each attribute with the kinds of number that it holds: negative, 0, 1 or more."""
    for name, value in re.findall(r"(\w+) = (?!#stablehlo\.\w+<\w+ =)(.*?)(?=, \w+ = |$)", text):
        numbers = [int(number) for number in re.findall(r"(?<!\w)-?\d+", value.partition(" : ")[0])]
        yield name, re.sub(r"[\d\W]", "", value), frozenset(max(-1, min(number, 2)) for number in numbers)


@dataclass(frozen=True)
class Statement:
    text: str
    uses: frozenset
    # Its ops with their dtypes, and those along with each form of attribute.
    kinds: frozenset
    forms: frozenset

    @classmethod
    def of(cls, lines):
        kinds, forms, open_ops = set(), set(), []
        for line in lines:
            if op := re.search(r' = "\w+\.(\w+)"\(', line):
                open_ops.append(op[1])
            if (op and not line.endswith("({")) or line.startswith("  })"):
                head, _, types = line.rpartition(" : (")
                kind = open_ops.pop(), dtypes_in(types)
                kinds.add(kind)
                forms.add((*open_ops[-1:], kind))
                if kind[0] not in MOVES:
                    attributes = head.partition(") {")[2].removesuffix("}")
                    forms.update((kind, form) for form in attribute_forms(attributes))
                    forms.add((kind, "is empty", bool(re.search(r"[<x]0x", types))))
        text = "\n".join(lines)
        return cls(text, frozenset(NAME.findall(text)), frozenset(kinds), frozenset(forms))


def statements_in(lines):
    start = depth = 0
    for end, line in enumerate(lines, 1):
        depth += line.endswith("({") - line.startswith("  })")
        if depth == 0:
            yield Statement.of(lines[start:end])
            start = end


class Program:
    def __init__(self, text):
        _, header, *body, last, _, _ = text.splitlines()
        self.parameters = dict(re.findall(rf"({NAME.pattern}): ({TYPE.pattern})", header))
        self.results = dict(zip(NAME.findall(last), TYPE.findall(last), strict=True))
        self.statements = list(statements_in(body))
        self.sources = {
            name: position
            for position, statement in enumerate(self.statements)
            for name in NAME.findall(statement.text.partition(" = ")[0])
        }

    def needed_for(self, results):
        needed, names = set(), list(results)
        while names:
            position = self.sources.get(names.pop())
            if position is not None and position not in needed:
                needed.add(position)
                names += self.statements[position].uses
        return [self.statements[position] for position in sorted(needed)]

    def excerpt(self, results):
        statements = self.needed_for(results)
        used = set(results).union(*(statement.uses for statement in statements))
        return Excerpt(
            tuple(f"{name}: {type_}" for name, type_ in self.parameters.items() if name in used),
            "\n".join(statement.text for statement in statements),
            tuple((name, self.results[name]) for name in results),
        )


@dataclass(frozen=True)
class Excerpt:
    parameters: tuple
    body: str
    results: tuple


def joined(excerpts):
    """One module that computes all the excerpts side by side."""
    parameters, bodies, names, types = [], [], [], []
    for i, excerpt in enumerate(excerpts):
        prefix = f"%e{i}v"
        parameters += [parameter.replace("%v", prefix) for parameter in excerpt.parameters]
        bodies.append(excerpt.body.replace("%v", prefix))
        names += [name.replace("%v", prefix) for name, _ in excerpt.results]
        types += [type_ for _, type_ in excerpt.results]
    header = f"func.func public @main({', '.join(parameters)}) -> ({', '.join(types)}) {{"
    return "\n".join([header, *bodies, f'"func.return"({", ".join(names)}) : ({", ".join(types)}) -> ()', "}"])


def excerpts_of(operator, texts, seen):
    """Excerpts of one case's programs that hold all that is not in `seen`, which grows by it.

    That is each kind of op which the operator has not had yet, and each form which no operator has.
    """
    candidates = []
    for program in map(Program, texts):
        for result in program.results:
            statements = program.needed_for([result])
            kinds = {(operator, kind) for statement in statements for kind in statement.kinds if kind[0] not in MOVES}
            if statements and (news := kinds.union([operator], *(statement.forms for statement in statements)) - seen):
                candidates.append((news, len(statements), program, result))
    chosen = {}
    while candidates := [candidate for candidate in candidates if not candidate[0] <= seen]:
        news, _, program, result = max(candidates, key=lambda candidate: (len(candidate[0] - seen), -candidate[1]))
        seen |= news
        chosen.setdefault(program, []).append(result)
    return [program.excerpt(results) for program, results in chosen.items()]
