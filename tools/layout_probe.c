/* Prints the layout of the CPython whose headers it is compiled against, a field a line. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#include <internal/pycore_interp.h>
#include <internal/pycore_object.h>
#include <internal/pycore_runtime.h>
#if MINOR >= 10
#include <internal/pycore_moduleobject.h>
#else
typedef struct { PyObject_HEAD PyObject *md_dict; } PyModuleObject; /* private to moduleobject.c */
#endif
#if MINOR >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#else
struct _dictkeysobject { Py_ssize_t dk_refcnt, dk_size, lookup, dk_usable, dk_nentries; char dk_indices[]; };
#endif
#if MINOR >= 14
#include <internal/pycore_interpframe_structs.h>
#elif MINOR == 13
#include <internal/pycore_genobject.h>
#endif

#if MINOR >= 13
#include <internal/pycore_ceval.h>
#endif
#ifdef Py_GIL_DISABLED
#include <internal/pycore_pystate.h>
#endif

#include "layout.h"

static struct layout found;
#define AT(field, type, member) found.field = offsetof(type, member)
#define STATE_MASK(field, bits) do { \
        PyASCIIObject text = {0}; \
        uint32_t mask; \
        text.state.bits--; \
        memcpy(&mask, &text.state, sizeof mask); \
        found.field = mask; \
    } while (0)

static void probe_headers(void) {
    AT(object_type, PyObject, ob_type);
    found.sizeof_object = sizeof(PyObject);
#ifdef Py_GIL_DISABLED
    found.is_free_threaded = 1;
    found.sizeof_gc_head = 0;
    found.list_items_header = sizeof(Py_ssize_t); /* the capacity, which is private to listobject.c */
#else
    found.is_free_threaded = found.list_items_header = 0;
    found.sizeof_gc_head = sizeof(PyGC_Head);
#endif
}

static void probe_types(void) {
    found.sizeof_type = sizeof(PyTypeObject);
    found.sizeof_heap_type = sizeof(PyHeapTypeObject);
    AT(type_name, PyTypeObject, tp_name);
    AT(type_basicsize, PyTypeObject, tp_basicsize);
    AT(type_itemsize, PyTypeObject, tp_itemsize);
    AT(type_flags, PyTypeObject, tp_flags);
    AT(type_traverse, PyTypeObject, tp_traverse);
    AT(type_weaklistoffset, PyTypeObject, tp_weaklistoffset);
    AT(type_methods, PyTypeObject, tp_methods);
    AT(type_members, PyTypeObject, tp_members);
    AT(type_base, PyTypeObject, tp_base);
    AT(type_dict, PyTypeObject, tp_dict);
    AT(type_dictoffset, PyTypeObject, tp_dictoffset);
    AT(type_is_gc, PyTypeObject, tp_is_gc);
    AT(type_bases, PyTypeObject, tp_bases);
    AT(type_del, PyTypeObject, tp_del);
    AT(type_clear, PyTypeObject, tp_clear);
    AT(type_mro, PyTypeObject, tp_mro);
    AT(type_subclasses, PyTypeObject, tp_subclasses);
    AT(heap_type_name, PyHeapTypeObject, ht_name);
    AT(heap_type_qualname, PyHeapTypeObject, ht_qualname);
    AT(heap_type_slots, PyHeapTypeObject, ht_slots);
    AT(heap_type_keys, PyHeapTypeObject, ht_cached_keys);
}

static void probe_instances(void) {
    found.flag_managed_dict = found.flag_managed_weakref = found.flag_inline_values = 0;
#if MINOR >= 11
    found.flag_managed_dict = Py_TPFLAGS_MANAGED_DICT;
    found.managed_dict = -3 * (int)sizeof(PyObject *); /* just before the collector's header */
    AT(values_items, PyDictValues, values);
#else
    found.values_items = 0;
#endif
#if MINOR == 11
    found.managed_values = -4 * (int)sizeof(PyObject *);
#endif
#if MINOR >= 12
    found.flag_managed_weakref = Py_TPFLAGS_MANAGED_WEAKREF;
#endif
#if MINOR >= 13
    found.managed_dict = MANAGED_DICT_OFFSET;
    found.flag_inline_values = Py_TPFLAGS_INLINE_VALUES;
    AT(values_embedded, PyDictValues, embedded);
    AT(values_valid, PyDictValues, valid);
#endif
}

static void probe_containers(void) {
    found.sizeof_ascii = sizeof(PyASCIIObject);
    found.sizeof_compact = sizeof(PyCompactUnicodeObject);
    AT(str_state, PyASCIIObject, state);
    AT(str_utf8, PyCompactUnicodeObject, utf8);
    AT(str_utf8_length, PyCompactUnicodeObject, utf8_length);
    AT(str_data, PyUnicodeObject, data);
    STATE_MASK(str_mask_interned, interned);
    STATE_MASK(str_mask_kind, kind);
    STATE_MASK(str_mask_compact, compact);
    STATE_MASK(str_mask_ascii, ascii);
    AT(bytes_data, PyBytesObject, ob_sval);
    AT(bytearray_allocated, PyByteArrayObject, ob_alloc);
    AT(bytearray_data, PyByteArrayObject, ob_bytes);
    AT(list_items, PyListObject, ob_item);
    AT(tuple_items, PyTupleObject, ob_item);
    AT(list_allocated, PyListObject, allocated);
    AT(set_mask, PySetObject, mask);
    AT(set_table, PySetObject, table);
    AT(set_small, PySetObject, smalltable);
    found.sizeof_dict = sizeof(PyDictObject);
    AT(dict_used, PyDictObject, ma_used);
    AT(dict_keys, PyDictObject, ma_keys);
    AT(dict_values, PyDictObject, ma_values);
    AT(keys_usable, PyDictKeysObject, dk_usable);
    AT(keys_count, PyDictKeysObject, dk_nentries);
    AT(keys_indices, PyDictKeysObject, dk_indices);
#if MINOR >= 11
    AT(keys_log2_size, PyDictKeysObject, dk_log2_size);
    AT(keys_log2_index_bytes, PyDictKeysObject, dk_log2_index_bytes);
    AT(keys_kind, PyDictKeysObject, dk_kind);
#else
    AT(keys_size, PyDictKeysObject, dk_size);
#endif
}

static void probe_code(void) {
    AT(code_name, PyCodeObject, co_name);
    AT(code_filename, PyCodeObject, co_filename);
    AT(code_first_line, PyCodeObject, co_firstlineno);
    AT(code_argument_count, PyCodeObject, co_argcount);
    AT(code_local_count, PyCodeObject, co_nlocals);
    AT(code_stack_size, PyCodeObject, co_stacksize);
    AT(code_names, PyCodeObject, co_names);
#if MINOR >= 11
    AT(sizeof_code, PyCodeObject, co_code_adaptive);
    AT(code_qualname, PyCodeObject, co_qualname);
    AT(code_variables, PyCodeObject, co_localsplusnames);
    AT(code_free_count, PyCodeObject, co_nfreevars);
#else
    found.sizeof_code = sizeof(PyCodeObject);
    AT(code_qualname, PyCodeObject, co_name);
    AT(code_variables, PyCodeObject, co_varnames);
    AT(code_cell_variables, PyCodeObject, co_cellvars);
    AT(code_free_variables, PyCodeObject, co_freevars);
    AT(code_spare_frame, PyCodeObject, co_zombieframe);
    AT(code_bytecode, PyCodeObject, co_code);
#endif
#if MINOR >= 10
    AT(code_line_table, PyCodeObject, co_linetable);
#else
    AT(code_line_table, PyCodeObject, co_lnotab);
#endif
}

static void probe_named_fields(void) {
    found.sizeof_function = sizeof(PyFunctionObject);
    AT(function_code, PyFunctionObject, func_code);
    AT(function_defaults, PyFunctionObject, func_defaults);
    AT(function_kwdefaults, PyFunctionObject, func_kwdefaults);
    AT(function_closure, PyFunctionObject, func_closure);
    AT(function_annotations, PyFunctionObject, func_annotations);
    AT(method_self, PyCFunctionObject, m_self);
    AT(module_dict, PyModuleObject, md_dict);
    AT(traceback_next, PyTracebackObject, tb_next);
    AT(exception_args, PyBaseExceptionObject, args);
    AT(exception_traceback, PyBaseExceptionObject, traceback);
    AT(exception_context, PyBaseExceptionObject, context);
    AT(exception_cause, PyBaseExceptionObject, cause);
}

static void probe_frames(void) {
#if MINOR <= 11
    AT(generator_code, PyGenObject, gi_code);
#endif
#if MINOR <= 10
    AT(frame_code, PyFrameObject, f_code);
    AT(frame_previous, PyFrameObject, f_back);
    AT(frame_globals, PyFrameObject, f_globals);
    AT(frame_locals, PyFrameObject, f_locals);
    AT(frame_variables, PyFrameObject, f_localsplus);
    AT(frame_instruction, PyFrameObject, f_lasti);
#else
    AT(frame_object_frame, PyFrameObject, f_frame);
    AT(generator_frame, PyGenObject, gi_iframe);
    AT(frame_previous, _PyInterpreterFrame, previous);
    AT(frame_globals, _PyInterpreterFrame, f_globals);
    AT(frame_locals, _PyInterpreterFrame, f_locals);
    AT(frame_object, _PyInterpreterFrame, frame_obj);
    AT(frame_owner, _PyInterpreterFrame, owner);
    AT(frame_variables, _PyInterpreterFrame, localsplus);
    found.owner_generator = FRAME_OWNED_BY_GENERATOR;
    found.owner_frame_object = FRAME_OWNED_BY_FRAME_OBJECT;
#if MINOR == 11
    AT(frame_function, _PyInterpreterFrame, f_func);
#else
    AT(frame_function, _PyInterpreterFrame, f_funcobj);
#endif
#if MINOR <= 12
    AT(frame_code, _PyInterpreterFrame, f_code);
    AT(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
    AT(frame_code, _PyInterpreterFrame, f_executable);
    AT(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#ifdef Py_GIL_DISABLED
    AT(frame_copy_index, _PyInterpreterFrame, tlbc_index);
#endif
#if MINOR >= 14
    AT(frame_stack_pointer, _PyInterpreterFrame, stackpointer);
#endif
#endif
}

static void probe_threads(void) {
    found.sizeof_thread = sizeof(PyThreadState);
    AT(thread_next, PyThreadState, next);
    AT(thread_interpreter, PyThreadState, interp);
    AT(thread_dict, PyThreadState, dict);
    AT(thread_context, PyThreadState, context);
    AT(thread_ident, PyThreadState, thread_id);
#if MINOR <= 10
    AT(thread_frame, PyThreadState, frame);
    AT(interpreter_threads, PyInterpreterState, tstate_head);
#else
    AT(thread_native_id, PyThreadState, native_thread_id);
    AT(interpreter_threads, PyInterpreterState, threads.head);
#if MINOR <= 12
    AT(thread_cframe, PyThreadState, cframe);
    AT(cframe_frame, _PyCFrame, current_frame);
#else
    AT(thread_frame, PyThreadState, current_frame);
#endif
#endif
}

static void probe_interpreter(void) {
    AT(runtime_interpreters, _PyRuntimeState, interpreters.head);
    AT(runtime_main, _PyRuntimeState, interpreters.main);
    found.sizeof_interpreter = sizeof(PyInterpreterState);
    AT(interpreter_sysdict, PyInterpreterState, sysdict);
    AT(interpreter_gc, PyInterpreterState, gc);
#if MINOR >= 12
    AT(interpreter_modules, PyInterpreterState, imports.modules);
    AT(interpreter_interned, PyInterpreterState, cached_objects.interned_strings);
    AT(interpreter_type_cache, PyInterpreterState, types.type_cache);
#else
    AT(interpreter_modules, PyInterpreterState, modules);
#if MINOR >= 10
    AT(interpreter_type_cache, PyInterpreterState, type_cache);
#endif
#endif
#if MINOR >= 10
    found.sizeof_type_cache = sizeof(struct type_cache);
#endif
#if MINOR >= 14
    AT(atexit_list, PyInterpreterState, atexit.callbacks);
#elif MINOR >= 10
    AT(atexit_array, PyInterpreterState, atexit.callbacks);
    AT(atexit_count, PyInterpreterState, atexit.ncallbacks);
#endif
}

/* gil.c in the stub counts on these in every release. */
#define FROM_HOLDER(field) \
    (offsetof(struct _gil_runtime_state, field) - offsetof(struct _gil_runtime_state, last_holder))
_Static_assert(FROM_HOLDER(locked) == 8 && FROM_HOLDER(switch_number) == 16 && FROM_HOLDER(cond) == 24 &&
                   FROM_HOLDER(mutex) == 72 && FROM_HOLDER(switch_cond) == 72 + sizeof(pthread_mutex_t) &&
                   FROM_HOLDER(switch_mutex) == 120 + sizeof(pthread_mutex_t),
               "struct gil");
#if MINOR >= 13
_Static_assert(_PY_GIL_DROP_REQUEST_BIT == 1, "DROP_REQUEST_BIT");
#else
_Static_assert(offsetof(struct _ceval_state, gil_drop_request) - offsetof(struct _ceval_state, eval_breaker) == 4,
               "set_drop_request");
#endif

static void probe_gil(void) {
    /* Its mutexes and condition variables come last, starting with `cond`. */
    found.sizeof_gil_locks = sizeof(struct _gil_runtime_state) - offsetof(struct _gil_runtime_state, cond);
#if MINOR >= 12
    AT(interpreter_gil_holder, PyInterpreterState, _gil.last_holder);
    AT(interpreter_gil_locks, PyInterpreterState, _gil.cond);
#else
    AT(runtime_gil_holder, _PyRuntimeState, ceval.gil.last_holder);
    AT(runtime_gil_locks, _PyRuntimeState, ceval.gil.cond);
#endif
#if MINOR >= 13
    AT(thread_eval_breaker, PyThreadState, eval_breaker);
#else
    AT(interpreter_drop_request, PyInterpreterState, ceval.gil_drop_request);
#endif
}

static void probe_collector(void) {
    typedef struct _gc_runtime_state State;
    found.sizeof_gc = sizeof(State);
    AT(gc_enabled, State, enabled);
    AT(gc_debug, State, debug);
    AT(gc_permanent, State, permanent_generation);
    AT(gc_collecting, State, collecting);
    AT(gc_garbage, State, garbage);
    AT(gc_callbacks, State, callbacks);
#ifdef Py_GIL_DISABLED
    AT(gc_generations, State, young); /* two more follow it, of which only the thresholds and counts are used */
    AT(gc_long_lived_total, State, long_lived_total);
#elif MINOR == 14 && PY_MICRO_VERSION <= 4
    AT(gc_generations, State, young); /* the two old spaces follow it */
    AT(gc_work_to_do, State, work_to_do);
#else
    AT(gc_generations, State, generations);
    AT(gc_long_lived_total, State, long_lived_total);
    AT(gc_long_lived_pending, State, long_lived_pending);
#endif
    found.sizeof_generation = sizeof(struct gc_generation);
    AT(generation_threshold, struct gc_generation, threshold);
    AT(generation_count, struct gc_generation, count);
    found.sizeof_statistics = sizeof(struct gc_generation_stats);
    AT(statistics_collections, struct gc_generation_stats, collections);
#if MINOR >= 15
    AT(gc_statistics_pointer, State, generation_stats);
    found.sizeof_all_statistics = sizeof(struct gc_stats);
    found.statistics_young_ring = GC_YOUNG_STATS_SIZE;
    found.statistics_old_ring = GC_OLD_STATS_SIZE;
#else
    AT(gc_statistics, State, generation_stats);
    found.sizeof_all_statistics = NUM_GENERATIONS * sizeof(struct gc_generation_stats);
#endif
}

#ifdef Py_GIL_DISABLED
static void probe_reference_counts(void) {
    AT(object_local_count, PyObject, ob_ref_local);
    AT(object_shared_count, PyObject, ob_ref_shared);
    found.shared_count_shift = _Py_REF_SHARED_SHIFT;
    found.deferred_bias = _Py_REF_DEFERRED;
    AT(object_gc_bits, PyObject, ob_gc_bits);
    found.bit_tracked = _PyGC_BITS_TRACKED;
    found.bit_finalized = _PyGC_BITS_FINALIZED;
    found.bit_frozen = _PyGC_BITS_FROZEN;
    found.bit_deferred = _PyGC_BITS_DEFERRED;
    AT(interpreter_counted_objects, PyInterpreterState, unique_ids.table);
    AT(thread_counts, _PyThreadStateImpl, refcounts.values);
    AT(thread_counts_length, _PyThreadStateImpl, refcounts.size);
    AT(thread_c_references, _PyThreadStateImpl, c_stack_refs);
    AT(thread_owner_id, _PyThreadStateImpl, brc.tid);
    AT(thread_merge_queue, _PyThreadStateImpl, brc.objects_to_merge.head);
    AT(thread_local_merge_queue, _PyThreadStateImpl, brc.local_objects_to_merge.head);
    AT(chunk_previous, _PyObjectStackChunk, prev);
    AT(chunk_length, _PyObjectStackChunk, n);
    AT(chunk_objects, _PyObjectStackChunk, objs);
}

static void probe_free_threads(void) {
    AT(runtime_threads_lock, _PyRuntimeState, interpreters.mutex);
    AT(runtime_interpreter_size, _PyRuntimeState, debug_offsets.interpreter_state.size);
    found.sizeof_whole_thread = sizeof(_PyThreadStateImpl);
    AT(thread_state, PyThreadState, state);
    found.state_attached = _Py_THREAD_ATTACHED;
    found.breaker_please_stop = _PY_EVAL_PLEASE_STOP_BIT;
    AT(code_copies, PyCodeObject, co_tlbc);
    AT(copies_items, _PyCodeArray, entries);
}

static void probe_mimalloc_heaps(void) {
    AT(interpreter_abandoned, PyInterpreterState, mimalloc.abandoned_pool.abandoned);
    AT(interpreter_abandoned_visited, PyInterpreterState, mimalloc.abandoned_pool.abandoned_visited);
    AT(thread_heaps, _PyThreadStateImpl, mimalloc.heaps);
    AT(thread_has_heaps, _PyThreadStateImpl, mimalloc.initialized);
    found.mi_heap_count = _Py_MIMALLOC_HEAP_COUNT;
    found.heap_of_buffers = _Py_MIMALLOC_HEAP_MEM;
    found.heap_collectable = _Py_MIMALLOC_HEAP_GC;
    found.heap_with_preheader = _Py_MIMALLOC_HEAP_GC_PRE;
    found.sizeof_heap = sizeof(mi_heap_t);
    AT(heap_queues, mi_heap_t, pages[0].first);
    AT(heap_delayed_free, mi_heap_t, thread_delayed_free);
    found.sizeof_queue = sizeof(mi_page_queue_t);
    found.mi_bin_count = MI_BIN_FULL + 1;
}

static void probe_mimalloc_segments(void) {
    found.mi_segment_size = MI_SEGMENT_SIZE;
    found.mi_slice_size = MI_SEGMENT_SLICE_SIZE;
    found.mi_huge_block = MI_HUGE_BLOCK_SIZE;
    AT(segment_size, mi_segment_t, segment_size);
    AT(segment_cookie, mi_segment_t, cookie);
    AT(segment_next_abandoned, mi_segment_t, abandoned_next);
    AT(segment_slice_count, mi_segment_t, slice_entries);
    AT(segment_slices, mi_segment_t, slices);
    found.sizeof_page = sizeof(mi_page_t);
    AT(page_slice_count, mi_page_t, slice_count);
    AT(page_slice_offset, mi_page_t, slice_offset);
    AT(page_capacity, mi_page_t, capacity);
    AT(page_reserved, mi_page_t, reserved);
    AT(page_used, mi_page_t, used);
    AT(page_block_size, mi_page_t, xblock_size);
    AT(page_free, mi_page_t, free);
    AT(page_local_free, mi_page_t, local_free);
    AT(page_thread_free, mi_page_t, xthread_free);
    AT(page_next, mi_page_t, next);
    static union { mi_page_t page; uint8_t bytes[sizeof(mi_page_t)]; } tagged;
    tagged.page.tag--;
    for (found.page_tag = 0; !(found.page_mask_tag = tagged.bytes[found.page_tag]);) found.page_tag++;
}
#endif

int main(void) {
#define CLEAR(name) found.name = ABSENT;
    LAYOUT_FIELDS(CLEAR)
    found.minor = MINOR;
    probe_headers();
    probe_types();
    probe_instances();
    probe_containers();
    probe_code();
    probe_named_fields();
    probe_frames();
    probe_threads();
    probe_interpreter();
    probe_gil();
    probe_collector();
#ifdef Py_GIL_DISABLED
    probe_reference_counts();
    probe_free_threads();
    probe_mimalloc_heaps();
    probe_mimalloc_segments();
#endif
#define PRINT(name) printf(#name " %lld\n", (long long)found.name);
    LAYOUT_FIELDS(PRINT)
    return 0;
}
