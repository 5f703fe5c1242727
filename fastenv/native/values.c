/* Python's values into the shared memory and out of it, as an extension module beside cffi's.
 *
 * A call of NumPy takes about as long as a whole exchange, and a Dict would need several for each of its fields.
 * A tree is nested dicts and tuples. `actions.py` explains whatever is refused here.
 */
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <math.h>

#define INLINED static inline __attribute__((always_inline))

/* The elements of one Discrete or Box. */
typedef struct {
    int type, size;
    int64_t least; /* both bounds are for integers */
    uint64_t most;
    npy_intp stored;
} target;

INLINED bool put_integer(const target *leaf, char *to, uint64_t bits, bool negative)
{
    switch (leaf->size) {
    case 1: *(uint8_t *)to = bits; break;
    case 2: *(uint16_t *)to = bits; break;
    case 4: *(uint32_t *)to = bits; break;
    default: *(uint64_t *)to = bits;
    }
    return negative ? (int64_t)bits >= leaf->least : bits <= leaf->most;
}

/* A floating type may round a value, but not to infinity. An integer type must hold it exactly. */
INLINED bool put_real(const target *leaf, int type, char *to, long double value)
{
    switch (type) {
    case NPY_FLOAT: return isfinite(*(float *)to = value) || isinf(value);
    case NPY_DOUBLE: return isfinite(*(double *)to = value) || isinf(value);
    case NPY_LONGDOUBLE: return !isnan(*(long double *)to = value);
    }
    if (value < 0x1p63L)
        return value >= -0x1p63L && (int64_t)value == value && put_integer(leaf, to, (int64_t)value, value < 0);
    return value < 0x1p64L && (uint64_t)value == value && put_integer(leaf, to, value, false);
}

#define PUT(value) \
    (PyTypeNum_ISFLOAT(type) ? put_real(leaf, type, to, value) : put_integer(leaf, to, value, (value) < 0))

INLINED bool put_element(const target *leaf, int type, char *to, int from_type, const char *from)
{
    switch (from_type) {
    case NPY_BOOL: return PUT(*from != 0);
    case NPY_BYTE: return PUT(*(npy_byte *)from);
    case NPY_UBYTE: return PUT(*(npy_ubyte *)from);
    case NPY_SHORT: return PUT(*(npy_short *)from);
    case NPY_USHORT: return PUT(*(npy_ushort *)from);
    case NPY_INT: return PUT(*(npy_int *)from);
    case NPY_UINT: return PUT(*(npy_uint *)from);
    case NPY_LONG: return PUT(*(npy_long *)from);
    case NPY_ULONG: return PUT(*(npy_ulong *)from);
    case NPY_LONGLONG: return PUT(*(npy_longlong *)from);
    case NPY_ULONGLONG: return PUT(*(npy_ulonglong *)from);
    case NPY_FLOAT: return put_real(leaf, type, to, *(float *)from);
    case NPY_DOUBLE: return put_real(leaf, type, to, *(double *)from);
    case NPY_LONGDOUBLE: return put_real(leaf, type, to, *(long double *)from);
    default: return false;
    }
}

/* Elements along one axis. The steps are in bytes. */
typedef struct {
    char *to;
    const char *from;
    npy_intp to_step, from_step, length;
} run;

/* `leaf` is a copy, which the stores cannot overwrite. Any integer `type` stands for all, since `leaf` has the rest. */
INLINED npy_intp put_each(target leaf, int type, int from_type, run line)
{
    npy_intp done = 0;
    while (done < line.length &&
           put_element(&leaf, type, line.to + done * line.to_step, from_type, line.from + done * line.from_step))
        done++;
    return done;
}

static bool put_run(target *leaf, int from_type, run line)
{
    npy_intp done = line.length;
    bool alike = from_type == leaf->type && line.from_step == leaf->size && line.to_step == leaf->size;
    /* Constant types give the usual cases loops of their own. */
    if (leaf->type == NPY_FLOAT && from_type == NPY_FLOAT)
        done = put_each(*leaf, NPY_FLOAT, NPY_FLOAT, line);
    else if (leaf->type == NPY_FLOAT && from_type == NPY_DOUBLE)
        done = put_each(*leaf, NPY_FLOAT, NPY_DOUBLE, line);
    else if (leaf->type == NPY_DOUBLE && from_type == NPY_DOUBLE)
        done = put_each(*leaf, NPY_DOUBLE, NPY_DOUBLE, line);
    else if (alike && leaf->most - leaf->least == UINT64_MAX >> (64 - 8 * leaf->size) && PyTypeNum_ISINTEGER(from_type))
        memcpy(line.to, line.from, line.length * leaf->size);
    else if (!PyTypeNum_ISFLOAT(leaf->type) && from_type == NPY_LONG)
        done = put_each(*leaf, NPY_LONG, NPY_LONG, line);
    else if (!PyTypeNum_ISFLOAT(leaf->type) && from_type == NPY_DOUBLE)
        done = put_each(*leaf, NPY_LONG, NPY_DOUBLE, line);
    else
        done = put_each(*leaf, leaf->type, from_type, line);
    leaf->stored += done;
    return done == line.length;
}

static bool put_one(target *leaf, char *to, int from_type, const void *from)
{
    return put_run(leaf, from_type, (run){to, from, 0, 0, 1});
}

static bool put_scalar(target *leaf, char *to, PyObject *value)
{
    if (PyFloat_Check(value)) {
        bool held = put_real(leaf, leaf->type, to, PyFloat_AS_DOUBLE(value));
        leaf->stored += held;
        return held;
    }
    if (PyLong_Check(value)) {
        int overflow;
        long long whole = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (!overflow)
            return put_one(leaf, to, NPY_LONGLONG, &whole);
        long double large = PyLong_AsUnsignedLongLong(value);
        if (PyErr_Occurred() && PyTypeNum_ISFLOAT(leaf->type)) {
            PyErr_Clear();
            large = PyLong_AsDouble(value);
        }
        bool failed = PyErr_Occurred();
        PyErr_Clear();
        return !failed && put_one(leaf, to, NPY_LONGDOUBLE, &large);
    }
    if (!PyArray_IsScalar(value, Generic))
        return false;
    PyArray_Descr *dtype = PyArray_DescrFromScalar(value);
    int type = dtype ? dtype->type_num : NPY_NOTYPE;
    Py_XDECREF(dtype);
    PyErr_Clear();
    if (type > NPY_LONGDOUBLE)
        return false;
    union { long double widest; char bytes[sizeof(long double)]; } element;
    PyArray_ScalarAsCtype(value, &element);
    return put_one(leaf, to, type, element.bytes);
}

/* Where a value is to go. */
typedef struct {
    char *to;
    int rank;
    const npy_intp *shape, *steps;
} block;

static block block_at(block whole, npy_intp index)
{
    return (block){whole.to + index * whole.steps[0], whole.rank - 1, whole.shape + 1, whole.steps + 1};
}

static bool put_array(target *leaf, block room, int type, const char *from, const npy_intp *steps)
{
    if (room.rank == 0)
        return put_one(leaf, room.to, type, from);
    if (room.rank == 1)
        return put_run(leaf, type, (run){room.to, from, room.steps[0], steps[0], room.shape[0]});
    for (npy_intp index = 0; index < room.shape[0]; index++)
        if (!put_array(leaf, block_at(room, index), type, from + index * steps[0], steps + 1))
            return false;
    return true;
}

static bool is_sequence_of(PyObject *value, Py_ssize_t length)
{
    return (PyList_CheckExact(value) || PyTuple_CheckExact(value)) && PySequence_Fast_GET_SIZE(value) == length;
}

static bool put_value(target *leaf, block room, PyObject *value)
{
    if (PyArray_CheckExact(value)) {
        PyArrayObject *array = (PyArrayObject *)value;
        bool fits = PyArray_NDIM(array) == room.rank && PyArray_ISBEHAVED_RO(array);
        for (int axis = 0; fits && axis < room.rank; axis++)
            fits = PyArray_DIM(array, axis) == room.shape[axis];
        return fits && put_array(leaf, room, PyArray_TYPE(array), PyArray_DATA(array), PyArray_STRIDES(array));
    }
    if (room.rank == 0)
        return put_scalar(leaf, room.to, value);
    if (!is_sequence_of(value, room.shape[0]))
        return false;
    for (npy_intp index = 0; index < room.shape[0]; index++)
        if (!put_value(leaf, block_at(room, index), PySequence_Fast_GET_ITEM(value, index)))
            return false;
    return true;
}

/* `column` is an `actions.Column`. A negative `count` stands for one action that is not batched. */
static bool store_leaf(target *leaf, PyObject *column, PyObject *value, npy_intp count)
{
    PyArrayObject *rows = (PyArrayObject *)PyTuple_GET_ITEM(column, 0);
    *leaf = (target){PyArray_TYPE(rows), PyArray_ITEMSIZE(rows), PyLong_AsLongLong(PyTuple_GET_ITEM(column, 1)),
                     PyLong_AsUnsignedLongLongMask(PyTuple_GET_ITEM(column, 2)), 0};
    int rank = PyArray_NDIM(rows), single = count < 0;
    npy_intp shape[NPY_MAXDIMS] = {count}, width = 1;
    for (int axis = 1; axis < rank; axis++)
        width *= shape[axis] = PyArray_DIM(rows, axis);
    /* ns3-ai flattens a Box, so its agents send flat lists, and a bare number may stand for a list of one. */
    npy_intp flat_shape[] = {count, width}, flat_steps[] = {PyArray_STRIDE(rows, 0), leaf->size};
    block rooms[] = {{PyArray_DATA(rows), rank - single, shape + single, PyArray_STRIDES(rows) + single},
                     {PyArray_DATA(rows), 2 - single, flat_shape + single, flat_steps + single},
                     {PyArray_DATA(rows), 1 - single, flat_shape + single, flat_steps + single}};
    for (int form = 0; form < 2 + (width == 1) && !leaf->stored && count <= PyArray_DIM(rows, 0); form++)
        if (put_value(leaf, rooms[form], value))
            return true;
    return false;
}

static bool store_tree(target *leaf, PyObject *tree, PyObject *value, npy_intp count)
{
    if (PyDict_CheckExact(tree)) {
        bool fits = (PyDict_CheckExact(value) || PyODict_CheckExact(value)) && PyDict_GET_SIZE(value) == PyDict_GET_SIZE(tree);
        PyObject *key, *branch, *item;
        for (Py_ssize_t place = 0; fits && PyDict_Next(tree, &place, &key, &branch);)
            fits = (item = PyDict_GetItem(value, key)) && store_tree(leaf, branch, item, count);
        return fits;
    }
    if (PyTuple_CheckExact(tree)) {
        bool fits = is_sequence_of(value, PyTuple_GET_SIZE(tree));
        for (Py_ssize_t index = 0; fits && index < PyTuple_GET_SIZE(tree); index++)
            fits = store_tree(leaf, PyTuple_GET_ITEM(tree, index), PySequence_Fast_GET_ITEM(value, index), count);
        return fits;
    }
    return store_leaf(leaf, tree, value, count);
}

/* store(columns, actions, count): None, or else how many elements of a leaf came before the one that was refused. */
static PyObject *store(PyObject *module, PyObject *const *arguments, Py_ssize_t given)
{
    target leaf = {0};
    if (store_tree(&leaf, arguments[0], arguments[1], arguments[2] == Py_None ? -1 : PyLong_AsSsize_t(arguments[2])))
        Py_RETURN_NONE;
    return PyLong_FromSsize_t(leaf.stored);
}

/* `array` is contiguous. */
static PyObject *take_array(PyArrayObject *array, PyArrayObject *rows)
{
    npy_intp shape[NPY_MAXDIMS], size = PyArray_ITEMSIZE(array); /* of a row, or of it all */
    for (int axis = 0; axis < PyArray_NDIM(array); axis++)
        if (rows && axis == 0)
            shape[axis] = PyArray_DIM(rows, 0);
        else
            size *= shape[axis] = PyArray_DIM(array, axis);
    Py_INCREF(PyArray_DESCR(array));
    PyObject *made = PyArray_NewFromDescr(&PyArray_Type, PyArray_DESCR(array), PyArray_NDIM(array), shape, NULL, NULL, 0, NULL);
    if (!made)
        return NULL;
    char *to = PyArray_DATA((PyArrayObject *)made);
    const int64_t *chosen = rows ? PyArray_DATA(rows) : NULL;
    for (npy_intp place = 0; place < (rows ? shape[0] : 1); place++)
        memcpy(to + place * size, PyArray_BYTES(array) + (rows ? chosen[place] * size : 0), size);
    if (PyArray_ISOBJECT(array))
        PyArray_INCREF((PyArrayObject *)made);
    return made;
}

static PyObject *take_tree(PyObject *tree, PyArrayObject *rows)
{
    if (PyArray_CheckExact(tree))
        return take_array((PyArrayObject *)tree, rows);
    PyObject *made, *key, *branch, *item;
    if (PyDict_CheckExact(tree)) {
        made = PyDict_Copy(tree); /* so that it never grows */
        for (Py_ssize_t place = 0; made && PyDict_Next(tree, &place, &key, &branch); Py_XDECREF(item))
            if (!(item = take_tree(branch, rows)) || PyDict_SetItem(made, key, item))
                Py_CLEAR(made);
        return made;
    }
    if (!PyTuple_CheckExact(tree))
        return PyObject_CallNoArgs(tree);
    made = PyTuple_New(PyTuple_GET_SIZE(tree));
    for (Py_ssize_t index = 0; made && index < PyTuple_GET_SIZE(tree); index++)
        if ((item = take_tree(PyTuple_GET_ITEM(tree, index), rows)))
            PyTuple_SET_ITEM(made, index, item);
        else
            Py_CLEAR(made);
    return made;
}

/* take(tree[, rows]): a new tree, with copies of the arrays or of those int64 rows. Any other leaf is called. */
static PyObject *take(PyObject *module, PyObject *const *arguments, Py_ssize_t given)
{
    return take_tree(arguments[0], given > 1 ? (PyArrayObject *)arguments[1] : NULL);
}

/* text(the agent's address, lane) */
static PyObject *text(PyObject *module, PyObject *const *arguments, Py_ssize_t given)
{
    const fe_agent *agent = PyLong_AsVoidPtr(arguments[0]);
    const fe_buffer *buffer = &agent->courses[PyLong_AsLong(arguments[1])].text;
    return PyUnicode_DecodeUTF8(buffer->data, buffer->size, "replace");
}

PyMODINIT_FUNC PyInit__fastenv_ns3_values(void)
{
    static PyMethodDef functions[] = {{"store", (PyCFunction)store, METH_FASTCALL},
                                      {"take", (PyCFunction)take, METH_FASTCALL},
                                      {"text", (PyCFunction)text, METH_FASTCALL},
                                      {NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fastenv_ns3_values", NULL, -1, functions};
    import_array();
    return PyModule_Create(&module);
}
