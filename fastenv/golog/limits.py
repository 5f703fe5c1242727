"""The sizes past which a domain is refused. docs/golog.md lists them."""

TEXT = 2**20  # characters, with all includes
NESTING = 200  # levels of expressions and statements
INCLUDES = 32  # levels
PARAMETERS = 64  # of one declaration, quantifier or pick
LOOPS = 18  # nested in generated code: Python allows 20
DOMAIN_VALUES = 2**17
GROUND_ACTIONS = 2**20
GROUND_FLUENTS = 2**17
OBSERVATION = 2**22  # elements
OUTCOMES = 2**12  # of one action
FUNCTION_DEPTH = 32  # calls within calls
EVALUATIONS = 100_000  # of expressions, while grounding
OPERATIONS = 20_000  # in the simplified domain
TABLE = 2**18  # combinations of arguments of one pure call
PROGRAM_DEPTH = 16  # procedure calls that have yet to return
PROGRAM_POSITIONS = 2**14
PROGRAM_STEPS = 2**17  # branches of the program, over all its positions
