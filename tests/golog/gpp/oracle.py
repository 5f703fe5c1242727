"""A slow interpreter of sketches, written from docs/golog.md. A state is a dictionary of ground fluents."""

import itertools
import operator

OPERATORS = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "%": operator.mod},
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    "**": operator.pow,
}
PYTHON_FUNCTIONS = {"gap": lambda a, b: abs(a - b), "divides": lambda a, b: b % a == 0}
NIL = ("block", ())
FAULT = "fault"


class Fault(Exception):
    pass


def scopes(variables, outer=()):
    for values in itertools.product(*(set_.values for _, set_ in variables)):
        yield {**dict(outer), **{name: value for (name, _), value in zip(variables, values, strict=True)}}


def bound(routine, arguments):
    """The routine's scope, or None if an argument is outside its domain."""
    pairs = list(zip(routine.parameters, arguments, strict=True))
    if all(set_.values is None or value in set_.values for (_, set_), value in pairs):
        return {name: value for (name, _), value in pairs}
    return None


def computed(function, *arguments):
    try:
        result = function(*arguments)
    except (ZeroDivisionError, TypeError) as error:
        raise Fault from error
    if isinstance(result, complex):
        raise Fault
    return result


def mentioned(node):
    if isinstance(node, tuple) and node[:1] == ("variable",):
        return {node[1]}
    return set().union(*map(mentioned, node)) if type(node) is tuple else set()


class Oracle:
    """A ground action is (name, arguments), or for an assignment in a program (statement, its variables' values)."""

    def __init__(self, sketch, open_actions=()):
        self.sketch = sketch
        self.named = {
            each.name: each for each in (*sketch.fluents, *sketch.functions, *sketch.actions, *sketch.procedures)
        }
        self.actions = []
        for action in sketch.actions:
            if any(set_.values is None for _, set_ in action.parameters):
                self.actions += [each for each in open_actions if each[0] == action.name]
            else:
                self.actions += [(action.name, tuple(scope.values())) for scope in scopes(action.parameters)]

    def first_state(self):
        state = {}
        for fluent in self.sketch.fluents:
            for scope in scopes(fluent.parameters):
                for arguments, value in fluent.initially:
                    if [self.value(each, scope, {}) for each in arguments] == list(scope.values()):
                        state[fluent.name, tuple(scope.values())] = self.value(value, scope, {})
        return state

    def observation(self, state):
        return [int(value == each) for (name, _), value in state.items() for each in self.named[name].result.values]

    def value(self, node, scope, state):
        def of(part):
            return self.value(part, scope, state)

        match node:
            case "value", value, _:
                return value
            case "variable", name:
                return scope[name]
            case "call", name, arguments:
                return self._called(name, tuple(map(of, arguments)), state)
            case "!", operand:
                return not of(operand)
            case "-", operand:
                return computed(operator.neg, of(operand))
            case "binary", "&", left, right:
                return of(left) and of(right)
            case "binary", "|", left, right:
                return of(left) or of(right)
            case "binary", "->", left, right:
                return not of(left) or of(right)
            case "binary", symbol, left, right:
                return computed(OPERATORS[symbol], of(left), of(right))
            case "in", operand, set_:
                return of(operand) in set_.values
            case "if", condition, chosen, otherwise:
                return of(chosen if of(condition) else otherwise)
            case quantifier, variables, body:
                every_instance = [self.value(body, inner, state) for inner in scopes(variables, scope)]
                return any(every_instance) if quantifier == "exists" else all(every_instance)

    def _called(self, name, arguments, state):
        if name in PYTHON_FUNCTIONS:
            return computed(PYTHON_FUNCTIONS[name], *arguments)
        if (name, arguments) in state:
            return state[name, arguments]
        scope = bound(self.named[name], arguments)
        if scope is None:
            raise Fault
        return self.value(self.named[name].body, scope, state)

    def _writes(self, statements, scope, state):
        """Each way that the statements can go: its probability, and its writes or FAULT."""
        ways = [(1.0, [])]
        for statement in statements:
            try:
                own = self._ways(statement, scope, state)
            except Fault:
                own = [(1.0, FAULT)]
            ways = [(p * q, FAULT if FAULT in (a, b) else a + b) for p, a in ways for q, b in own]
        return ways

    def _ways(self, node, scope, state):
        match node:
            case "assign", (_, name, arguments), symbol, value, _:
                key = name, tuple(self.value(each, scope, state) for each in arguments)
                if key not in state:
                    raise Fault
                new = self.value(value, scope, state)
                new = new if symbol == "=" else computed(OPERATORS[symbol[0]], state[key], new)
                domain = self.named[name].result.values
                if new not in domain:
                    raise Fault
                return [(1.0, [(key, domain[domain.index(new)])])]
            case "block", parts:
                return self._writes(parts, scope, state)
            case "if", condition, chosen, otherwise:
                return self._writes([chosen if self.value(condition, scope, state) else otherwise or NIL], scope, state)
            case "forall", variables, body:
                return self._writes([("with", inner, body) for inner in scopes(variables, scope)], scope, state)
            case "with", inner, body:
                return self._writes([body], inner, state)
            case "random", branches:
                shares = [computed(float, self.value(share, scope, state)) for share, _ in branches]
                if min(shares) < 0 or sum(shares) > 1 + 1e-9:
                    raise Fault
                drawn = zip([*shares, 1 - sum(shares)], [*(body for _, body in branches), NIL], strict=True)
                return [(p * q, way) for p, body in drawn if p > 1e-9 for q, way in self._writes([body], scope, state)]

    def _parts(self, action):
        """The precondition, the effect and their scope."""
        if not isinstance(action[0], str):
            return None, [action[0]], dict(action[1])
        declared = self.named[action[0]]
        return declared.precondition, declared.body, bound(declared, action[1])

    def possible(self, action, state):
        """True, False or FAULT."""
        precondition, _, scope = self._parts(action)
        try:
            return precondition is None or self.value(precondition, scope, state)
        except Fault:
            return FAULT

    def successors(self, action, state):
        """Of an action that is not impossible: each probability, with a state or FAULT."""
        if self.possible(action, state) == FAULT:
            return [(1.0, FAULT)]
        _, effect, scope = self._parts(action)
        return [
            (share, FAULT if writes == FAULT or len(set(writes)) > len(dict(writes)) else state | dict(writes))
            for share, writes in self._writes(effect, scope, state)
        ]

    def at_goal(self, state):
        return "goal" in self.named and self._called("goal", (), state)

    def reward(self, action, state):
        if not isinstance(action[0], str):
            return 0.0
        if "reward" in self.named:
            return computed(float, self._called("reward", (), state))
        return 100.0 if self.at_goal(state) else -1.0

    def first_programs(self):
        return {closed(self.named["main"].body, {})} if self.sketch.procedures else None

    def options(self, programs, state):
        """Each legal action, with what may remain of the program after it. None at the end of an episode."""
        if self.at_goal(state):
            return None
        allowed = dict.fromkeys(self.actions) if programs is None else {}
        for program in programs or ():
            for action, rest in Transitions(self, state).of(program, 0, True, frozenset())[0]:
                allowed.setdefault(action, set()).add(rest)
        return {action: rests for action, rests in allowed.items() if self.possible(action, state)} or None


def is_empty(node):
    return node[0] == "block" and all(map(is_empty, node[1]))


def closed(node, scope):
    return NIL if is_empty(node) else ("closed", node, tuple(scope.items()))


def then(first, second):
    return second if first == NIL else first if second == NIL else ("then", first, second)


def together(threads):
    running = tuple(thread for thread in threads if thread != NIL)
    return ("together", running) if running else NIL


def unfinished(call):
    return NIL if call == NIL else ("unfinished", call)


class Transitions:
    """Trans and Final of De Giacomo, Lespérance and Levesque's ConGolog, in one state. A test is no step."""

    def __init__(self, oracle, state):
        self.oracle, self.state = oracle, state

    def of(self, term, depth, last, calling):
        """The (action, rest) steps, and whether it may end. `calling` holds the last calls since an action."""
        match term:
            case "then", first, second:
                steps, ends = self.of(first, depth, False, frozenset())
                later, ends = self.of(second, depth, last, calling) if ends else ([], False)
                return [(action, then(rest, second)) for action, rest in steps] + later, ends
            case "together", threads:
                each = [self.of(thread, depth + 1, True, frozenset()) for thread in threads]
                steps = [
                    (action, together([*threads[:n], rest, *threads[n + 1 :]]))
                    for n, (own, _) in enumerate(each)
                    for action, rest in own
                ]
                return steps, all(ends for _, ends in each)
            case "unfinished", call:
                steps, ends = self.of(call, depth + 1, True, frozenset())
                return [(action, unfinished(rest)) for action, rest in steps], ends
            case "closed", node, scope:
                return self._statement(term, node, dict(scope), depth, last, calling)
        return [], True

    def _statement(self, term, node, scope, depth, last, calling):
        def holds(condition):
            return self.oracle.value(condition, scope, self.state)

        def any_of(terms, calling=calling):
            each = [self.of(one, depth, last, calling) for one in terms]
            return [step for steps, _ in each for step in steps], any(ends for _, ends in each)

        match node:
            case "block", (first, *others):
                return any_of([then(closed(first, scope), closed(("block", tuple(others)), scope))])
            case "assign", *_:
                return [((node, tuple((n, scope[n]) for n in sorted(mentioned(node) & scope.keys()))), NIL)], False
            case "test", condition:
                return [], holds(condition)
            case "if", condition, chosen, otherwise:
                return any_of([closed(chosen if holds(condition) else otherwise or NIL, scope)])
            case "while", condition, body:
                if not holds(condition):
                    return [], True
                steps, _ = self.of(closed(body, scope), depth, False, frozenset())
                return [(action, then(rest, term)) for action, rest in steps], False
            case "choose", parts:
                return any_of([closed(part, scope) for part in parts])
            case "pick", variables, body:
                return any_of([closed(body, inner) for inner in scopes(variables, scope)])
            case "concurrent", parts:
                return any_of([together([closed(part, scope) for part in parts])])
            case ("mcts",):
                return [(action, term) for action in self.oracle.actions], False
            case "call", name, arguments:
                callee, values = self.oracle.named[name], tuple(map(holds, arguments))
                inner = bound(callee, values)
                if inner is None or (last and (name, values) in calling):
                    return [], False
                if callee in self.oracle.sketch.actions:
                    return [((name, values), NIL)], False
                if depth + (not last) > self.oracle.sketch.depth:
                    raise Fault
                body = closed(callee.body, inner)
                return any_of([body if last else unfinished(body)], calling | {(name, values)})
            case _, body:
                return any_of([closed(body, scope)])
