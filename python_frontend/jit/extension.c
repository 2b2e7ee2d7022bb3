/* The entry point of all kernels: it finds the specialization for a call, fills its frame, runs it without
   the GIL and builds its results. It is compiled on first use, together with the run time.

   A specialization is the tuple (table, objects, raise_error). `objects` holds each input's key and then the
   value that its guard expects. `table` is an array of longs:
     region, slot count, slot of the exception number, aliasing, is_on_device, raised errors,
     input count, input..., result
     input  = parent, is_attribute, guard, slot, NumPy's type number, rank, layout, is_written, is_read_only
     result = NONE | TEXT object | TUPLE count result... | LIST count result...
            | PYTHON type slot | NUMPY type slot | ARRAY type rank slot | READ_ONLY_ARRAY type rank slot
            | VARIANTS count slot result..., where the slot holds the index of the variant
   An array takes a slot for its address, then one for each extent, then one for each stride. */
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <Python.h>
#include <dlfcn.h>
#include <numpy/ndarrayobject.h>
#include <sys/mman.h>

#include "sdfg.h"

enum { TYPE_GUARD, VALUE_GUARD, LENGTH_GUARD, ABSENCE_GUARD, NUMBER_GUARD, ARRAY_GUARD };
enum { C_ORDER, FORTRAN_ORDER, CONTIGUOUS_ROWS, STRIDED };
enum { NO_OVERLAP, MUTUAL_OVERLAP, SELF_OVERLAP };
enum { NONE, TEXT, TUPLE, LIST, PYTHON, NUMPY, ARRAY, READ_ONLY_ARRAY, VARIANTS };
enum { ROOT_COUNT = 3, MAX_REGIONS = 1 << 16, MIN_HUGE_PAGE_BYTES = 4 << 20, MMAP_THRESHOLD_BYTES = 32 << 20 };
#define MAX_EXTENT (1L << 48)

typedef struct {
  long parent, is_attribute, guard, slot, type, rank, layout, is_written, is_read_only;
} input;
typedef struct {
  long region, slot_count, exception_slot, aliasing, is_on_device, raised_errors, input_count;
  input inputs[];
} table;
typedef union {
  long integer;
  double real[2];
  void *address;
  long double aligned;
} slot;

typedef struct {
  const table *table;
  PyObject *objects, **values;
  slot *frame;
  sdfg_heap heap;
  PyObject *owners; /* A list of capsules that own the heap blocks of results. */
} call;

sdfg_region sdfg_regions[MAX_REGIONS];
int sdfg_region_count;
int sdfg_cpu_is_supported(void) { return 1; } /* The cache is keyed by the processor. */

static PyObject *as_ndarray, *device_view, *get_raised_errors, *errstate_variable;

/* The functions of direct.c, loaded by the first call of a GPU kernel. */
static struct {
  const char *(*run)(sdfg_region *region, void *frame, int *result, _Bool *is_allocation_failure);
  void *(*allocate)(long bytes);
  void (*free)(void *memory);
} device;

/* Allocate a heap block of `bytes`. Page faults take longer than most kernels, so large blocks use huge
   pages, as NumPy's do, and blocks that free would unmap at once come from the run time's cache. */
static void *allocate_block(unsigned long bytes) {
  if (bytes > MMAP_THRESHOLD_BYTES + SDFG_BLOCK_OVERHEAD) return sdfg_try_allocate(bytes);
  char *memory = malloc(bytes);
  long padding = -(unsigned long)memory & (SDFG_PAGE_BYTES - 1);
  if (memory && bytes >= MIN_HUGE_PAGE_BYTES) madvise(memory + padding, bytes - padding, MADV_HUGEPAGE);
  return memory;
}

static void release_block(void *block) {
  (((sdfg_block *)block)->bytes > MMAP_THRESHOLD_BYTES ? sdfg_free : free)(block);
}

static void release_device_block(void *block) { device.free(((sdfg_block *)block)->data), free(block); }

static long get_layout(PyArrayObject *array) {
  if (PyArray_IS_C_CONTIGUOUS(array)) return C_ORDER;
  if (PyArray_IS_F_CONTIGUOUS(array)) return FORTRAN_ORDER;
  return PyArray_STRIDE(array, PyArray_NDIM(array) - 1) == PyArray_ITEMSIZE(array) ? CONTIGUOUS_ROWS : STRIDED;
}

/* The input guards return 1 if they pass, 0 if they fail, and -1 with an exception set. */

static int bind_array(const input *descriptor, PyObject **value, slot *slots, int is_on_device) {
  if (!PyArray_CheckExact(*value)) {
    PyObject *original = *value;
    *value = PyObject_CallFunctionObjArgs(as_ndarray, original, NULL);
    Py_DECREF(original);
    if (!*value || !PyArray_Check(*value)) return *value ? 0 : -1;
  }
  if (((PyObject *)Py_TYPE(*value) == device_view) != is_on_device) return 0;
  PyArrayObject *array = (PyArrayObject *)*value;
  int type = PyArray_TYPE(array);
  type = type == NPY_LONGLONG ? NPY_LONG : type == NPY_ULONGLONG ? NPY_ULONG : type;
  if (type != descriptor->type || PyArray_NDIM(array) != descriptor->rank || get_layout(array) != descriptor->layout ||
      !PyArray_ISNOTSWAPPED(array))
    return 0;
  if (PyArray_ISWRITEABLE(array) ? descriptor->is_read_only : descriptor->is_written) return 0;
  slots[0].address = PyArray_DATA(array);
  for (int axis = 0; axis < descriptor->rank; axis++) {
    if ((slots[1 + axis].integer = PyArray_DIM(array, axis)) > MAX_EXTENT) return 0;
    slots[1 + descriptor->rank + axis].integer = PyArray_STRIDE(array, axis);
  }
  return 1;
}

static int bind_number(PyObject *number, slot *destination) {
  int overflows = 0;
  if (PyFloat_Check(number)) {
    destination->real[0] = PyFloat_AsDouble(number);
  } else if (PyLong_Check(number)) {
    destination->integer = PyLong_AsLongAndOverflow(number, &overflows);
  } else if (PyComplex_Check(number)) {
    destination->real[0] = PyComplex_RealAsDouble(number), destination->real[1] = PyComplex_ImagAsDouble(number);
  } else {
    PyArray_ScalarAsCtype(number, destination);
  }
  return !overflows;
}

static int bind_input(call *call, long index) {
  const input *descriptor = &call->table->inputs[index];
  PyObject *parent = call->values[descriptor->parent], *key = PyTuple_GetItem(call->objects, 2 * index);
  PyObject *expected = PyTuple_GetItem(call->objects, 2 * index + 1), *value;
  if (!descriptor->is_attribute && PyDict_CheckExact(parent)) { /* A miss must not cost an exception. */
    if (PyDict_GetItemRef(parent, key, &value) < 0) return -1;
  } else if (!(value = descriptor->is_attribute ? PyObject_GetAttr(parent, key) : PyObject_GetItem(parent, key))) {
    PyErr_Clear();
  }
  call->values[index] = value;
  if (!value || descriptor->guard == ABSENCE_GUARD) return !value && descriptor->guard == ABSENCE_GUARD;
  if (descriptor->guard == ARRAY_GUARD)
    return bind_array(descriptor, &call->values[index], call->frame + descriptor->slot, call->table->is_on_device);
  if (descriptor->guard == VALUE_GUARD)
    return Py_TYPE(value) == Py_TYPE(expected) ? PyObject_RichCompareBool(value, expected, Py_EQ) : 0;
  if ((PyObject *)Py_TYPE(value) != expected) return 0;
  if (descriptor->guard == NUMBER_GUARD) return bind_number(value, call->frame + descriptor->slot);
  return descriptor->guard != LENGTH_GUARD || PyObject_Size(value) == descriptor->rank;
}

static void get_byte_bounds(PyArrayObject *array, char **low, char **high) {
  *low = PyArray_DATA(array), *high = *low + PyArray_ITEMSIZE(array);
  for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
    if (!PyArray_DIM(array, axis)) return (void)(*low = *high = 0);
    long axis_bytes = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
    *(axis_bytes < 0 ? low : high) += axis_bytes;
  }
}

/* Return whether two elements of `array` may overlap. They cannot if each stride exceeds the bytes that the
   axes with smaller strides cover. */
static int may_self_overlap(PyArrayObject *array) {
  for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
    long stride = labs(PyArray_STRIDE(array, axis)), covered_bytes = PyArray_ITEMSIZE(array);
    for (int other = 0; other < PyArray_NDIM(array); other++)
      if (other != axis && labs(PyArray_STRIDE(array, other)) <= stride && PyArray_DIM(array, other))
        covered_bytes += (PyArray_DIM(array, other) - 1) * labs(PyArray_STRIDE(array, other));
    if (PyArray_DIM(array, axis) > 1 && stride < covered_bytes) return 1;
  }
  return 0;
}

static int compute_aliasing(const call *call) {
  const input *inputs = call->table->inputs;
  int aliasing = NO_OVERLAP;
  for (long index = ROOT_COUNT; index < call->table->input_count; index++) {
    if (!inputs[index].is_written) continue;
    char *low, *high, *other_low, *other_high;
    get_byte_bounds((PyArrayObject *)call->values[index], &low, &high);
    if (inputs[index].layout >= CONTIGUOUS_ROWS && may_self_overlap((PyArrayObject *)call->values[index]))
      return SELF_OVERLAP;
    for (long other = ROOT_COUNT; other < call->table->input_count; other++) {
      if (other == index || inputs[other].guard != ARRAY_GUARD) continue;
      get_byte_bounds((PyArrayObject *)call->values[other], &other_low, &other_high);
      if (low < other_high && other_low < high) aliasing = MUTUAL_OVERLAP;
    }
  }
  return aliasing;
}

static void destroy_host_capsule(PyObject *capsule) { release_block(PyCapsule_GetPointer(capsule, NULL)); }
static void destroy_device_capsule(PyObject *capsule) { release_device_block(PyCapsule_GetPointer(capsule, NULL)); }

/* Return a borrowed reference to the object that owns the memory at `address`. */
static PyObject *find_owner(call *call, char *address, int *is_writable) {
  for (sdfg_block **link = &call->heap.head, *block; (block = *link); link = &block->next) {
    if (!sdfg_is_in_block(block, address)) continue;
    PyObject *capsule =
        PyCapsule_New(block, NULL, call->table->is_on_device ? destroy_device_capsule : destroy_host_capsule);
    if (!capsule) return NULL;
    *link = block->next;
    int failed = (!call->owners && !(call->owners = PyList_New(0))) || PyList_Append(call->owners, capsule);
    Py_DECREF(capsule);
    return failed ? NULL : capsule;
  }
  for (long index = 0; call->owners && index < PyList_Size(call->owners); index++)
    if (sdfg_is_in_block(PyCapsule_GetPointer(PyList_GetItem(call->owners, index), NULL), address))
      return PyList_GetItem(call->owners, index);
  for (long index = ROOT_COUNT; index < call->table->input_count; index++) {
    char *low, *high;
    if (call->table->inputs[index].guard != ARRAY_GUARD) continue;
    get_byte_bounds((PyArrayObject *)call->values[index], &low, &high);
    *is_writable = PyArray_ISWRITEABLE((PyArrayObject *)call->values[index]);
    if (low <= address && address < high) return call->values[index];
  }
  PyErr_SetString(PyExc_SystemError, "a kernel returned an array that is neither in an input nor in its heap");
  return NULL;
}

static int is_input_array(const call *call, long index, long type, long rank, const slot *slots) {
  const input *descriptor = &call->table->inputs[index];
  if (descriptor->guard != ARRAY_GUARD || descriptor->type != type || descriptor->rank != rank) return 0;
  const slot *input_slots = call->frame + descriptor->slot;
  for (int axis = 1; axis <= rank; axis++)
    if (slots[axis].integer != input_slots[axis].integer ||
        (slots[axis].integer > 1 && slots[rank + axis].integer != input_slots[rank + axis].integer))
      return 0;
  return slots[0].address == input_slots[0].address;
}

static PyObject *build_array_result(call *call, long type, long rank, const slot *slots, int is_read_only) {
  for (long index = ROOT_COUNT; !is_read_only && index < call->table->input_count; index++)
    if (is_input_array(call, index, type, rank, slots)) return Py_NewRef(call->values[index]);
  npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
  int is_writable = 1, is_empty = 0;
  for (int axis = 0; axis < rank; axis++) {
    is_empty |= !(shape[axis] = slots[1 + axis].integer);
    strides[axis] = slots[1 + rank + axis].integer;
  }
  if (is_empty) return PyArray_SimpleNew(rank, shape, type);
  PyObject *base = find_owner(call, slots[0].address, &is_writable);
  PyObject *array = base ? PyArray_New(&PyArray_Type, rank, shape, type, strides, slots[0].address, 0,
                                       is_writable && !is_read_only ? NPY_ARRAY_WRITEABLE : 0, NULL)
                         : NULL;
  if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(base)) < 0) Py_CLEAR(array);
  return array;
}

static PyObject *build_number_result(long is_python, long type, slot *value) {
  if (is_python && type == NPY_DOUBLE) return PyFloat_FromDouble(value->real[0]);
  if (is_python && type == NPY_LONG) return PyLong_FromLong(value->integer);
  PyArray_Descr *dtype = PyArray_DescrFromType(type);
  PyObject *number = PyArray_Scalar(value, dtype, NULL);
  Py_DECREF((PyObject *)dtype);
  if (!is_python || !number) return number;
  PyObject *python_number = PyObject_CallMethod(number, "item", NULL);
  Py_DECREF(number);
  return python_number;
}

static PyObject *build_result(call *call, const long **cursor) {
  const long *entry = *cursor;
  int is_array = entry[0] == ARRAY || entry[0] == READ_ONLY_ARRAY;
  *cursor += entry[0] == NONE ? 1 : is_array ? 4 : entry[0] >= PYTHON ? 3 : 2;
  if (entry[0] == VARIANTS) { /* Each variant is a number, which takes three table entries. */
    const long *variant = *cursor + 3 * call->frame[entry[2]].integer;
    *cursor += 3 * entry[1];
    return build_result(call, &variant);
  }
  if (entry[0] == NONE) Py_RETURN_NONE;
  if (entry[0] == TEXT) return Py_NewRef(PyTuple_GetItem(call->objects, entry[1]));
  if (is_array)
    return build_array_result(call, entry[1], entry[2], call->frame + entry[3], entry[0] == READ_ONLY_ARRAY);
  if (entry[0] >= PYTHON) return build_number_result(entry[0] == PYTHON, entry[1], call->frame + entry[2]);
  PyObject *items = entry[0] == TUPLE ? PyTuple_New(entry[1]) : PyList_New(entry[1]);
  for (long index = 0; items && index < entry[1]; index++) {
    PyObject *item = build_result(call, cursor);
    if (item)
      (entry[0] == TUPLE ? PyTuple_SetItem : PyList_SetItem)(items, index, item);
    else
      Py_CLEAR(items);
  }
  return items;
}

/* Run the region of `call` and return its result. Return NotImplemented if a guard fails, which precedes any
   side effect. */
static PyObject *execute_call(call *call, PyObject *raise_error) {
  const table *table = call->table;
  const char *device_error = NULL;
  int has_run;
  _Bool is_allocation_failure = 0;
  call->frame[0].address = &call->heap;
  Py_BEGIN_ALLOW_THREADS
  if (table->is_on_device)
    device_error = device.run(&sdfg_regions[table->region], call->frame, &has_run, &is_allocation_failure);
  else
    has_run = sdfg_enter_region(&sdfg_regions[table->region], call->frame);
  Py_END_ALLOW_THREADS
  if (device_error)
    return PyErr_Format(is_allocation_failure ? PyExc_MemoryError : PyExc_RuntimeError, "%s", device_error);
  const long failed_bytes = sdfg_failed_allocation_bytes;
  sdfg_failed_allocation_bytes = 0;
  if (failed_bytes) return PyErr_Format(PyExc_MemoryError, "Unable to allocate %ld bytes for an array", failed_bytes);
  if (!has_run) Py_RETURN_NOTIMPLEMENTED;
  if (*(int *)&call->frame[table->exception_slot])
    return PyObject_CallFunction(raise_error, "y#", (char *)call->frame, table->slot_count * sizeof(slot));
  const long *cursor = (const long *)(table->inputs + table->input_count);
  return build_result(call, &cursor);
}

static PyObject *try_specialization(PyObject *specialization, PyObject *const *roots, int only_classifies) {
  const table *table = (const void *)PyBytes_AsString(PyTuple_GetItem(specialization, 0));
  PyObject *values[table->input_count], *result = NULL;
  slot frame[table->slot_count];
  call call = {table, PyTuple_GetItem(specialization, 1), values, frame, {0, 0, allocate_block, release_block}};
  if (table->is_on_device) call.heap = (sdfg_heap){0, 0, malloc, release_device_block, device.allocate};
  long bound_count = ROOT_COUNT;
  memcpy(values, roots, ROOT_COUNT * sizeof *values);
  int status = PyTuple_Size(roots[1]) == table->inputs[1].rank && PyDict_Size(roots[2]) == table->inputs[2].rank;
  while (status > 0 && bound_count < table->input_count) status = bind_input(&call, bound_count++);
  if (status > 0 && only_classifies)
    result = PyLong_FromLong(compute_aliasing(&call));
  else if (status > 0 && compute_aliasing(&call) != table->aliasing)
    status = 0;
  else if (status > 0)
    result = execute_call(&call, PyTuple_GetItem(specialization, 2));
  sdfg_heap_sweep(&call.heap, 0, NULL, 0);
  Py_XDECREF(call.owners);
  while (bound_count > ROOT_COUNT) Py_XDECREF(values[--bound_count]);
  return status ? result : Py_NewRef(Py_NotImplemented);
}

/* Return the mask of floating-point errors that np.errstate raises, or -1 with an exception set. The mask is
   cached until the state changes. */
static long read_raised_errors(void) {
  static PyObject *cached_state;
  static long cached_errors;
  PyObject *state = NULL;
  if (errstate_variable != Py_None && PyContextVar_Get(errstate_variable, NULL, &state) < 0) return -1;
  if (state && state == cached_state) return Py_DECREF(state), cached_errors;
  PyObject *errors = PyObject_CallNoArgs(get_raised_errors);
  if (!errors) return Py_XDECREF(state), -1;
  cached_errors = PyLong_AsLong(errors);
  Py_DECREF(errors);
  Py_XSETREF(cached_state, state);
  return cached_errors;
}

/* run_kernel(specializations, function, args, keywords): run the first specialization that matches, or return
   NotImplemented. */
static PyObject *run_kernel(PyObject *module, PyObject *const *args, Py_ssize_t count) {
  long raised_errors = read_raised_errors();
  if (raised_errors < 0) return NULL;
  for (Py_ssize_t index = 0; index < PyTuple_Size(args[0]); index++) {
    const table *table = (const void *)PyBytes_AsString(PyTuple_GetItem(PyTuple_GetItem(args[0], index), 0));
    if (table->raised_errors != raised_errors) continue;
    PyObject *result = try_specialization(PyTuple_GetItem(args[0], index), args + 1, 0);
    if (result != Py_NotImplemented) return result;
  }
  Py_RETURN_NOTIMPLEMENTED;
}

/* classify_overlap(specialization, function, args, keywords): return how the written arrays overlap. */
static PyObject *classify_overlap(PyObject *module, PyObject *const *args, Py_ssize_t count) {
  return try_specialization(args[0], args + 1, 1);
}

/* load_region(path, symbol, name): add a region to the table, and return its index. */
static PyObject *load_region(PyObject *module, PyObject *args) {
  static char flag;
  const char *path, *symbol, *name;
  if (!PyArg_ParseTuple(args, "yss", &path, &symbol, &name)) return NULL;
  if (sdfg_region_count == MAX_REGIONS)
    return PyErr_Format(PyExc_OSError, "more than %d kernels are loaded", MAX_REGIONS);
  void *library = dlopen(path, RTLD_NOW), *code = library ? dlsym(library, symbol) : NULL;
  if (!code) return PyErr_Format(PyExc_OSError, "%s", dlerror());
  sdfg_regions[sdfg_region_count] = (sdfg_region){code, &flag, strdup(name)};
  return PyLong_FromLong(sdfg_region_count++);
}

/* load_device_runtime(path): load the library that holds direct.c. */
static PyObject *load_device_runtime(PyObject *module, PyObject *path) {
  void *library = dlopen(PyBytes_AsString(path), RTLD_NOW | RTLD_GLOBAL);
  if (!library) return PyErr_Format(PyExc_OSError, "%s", dlerror());
  device.run = dlsym(library, "sdfg_direct_run_region"), device.free = dlsym(library, "sdfg_direct_free");
  device.allocate = dlsym(library, "sdfg_direct_allocate");
  Py_RETURN_NONE;
}

/* initialize_module(as_ndarray, DeviceView, get_raised_errors, errstate_variable): store these objects, and
   make the run time's symbols global for the kernels' libraries. This must be the first call. */
static PyObject *initialize_module(PyObject *module, PyObject *args) {
  Dl_info self;
  if (!PyArg_ParseTuple(args, "OOOO", &as_ndarray, &device_view, &get_raised_errors, &errstate_variable) ||
      PyArray_ImportNumPyAPI() < 0)
    return NULL;
  if (!dladdr(sdfg_regions, &self) || !dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL))
    return PyErr_Format(PyExc_OSError, "%s", dlerror());
  Py_INCREF(as_ndarray), Py_INCREF(device_view), Py_INCREF(get_raised_errors), Py_INCREF(errstate_variable);
  Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"run_kernel", (void *)run_kernel, METH_FASTCALL},    {"classify_overlap", (void *)classify_overlap, METH_FASTCALL},
    {"load_region", load_region, METH_VARARGS},           {"initialize_module", initialize_module, METH_VARARGS},
    {"load_device_runtime", load_device_runtime, METH_O}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "sdfg_entry", .m_methods = functions};

PyMODINIT_FUNC PyInit_sdfg_entry(void) { return PyModuleDef_Init(&definition); }
