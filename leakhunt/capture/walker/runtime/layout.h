/* The offsets, sizes and constants by which CPython releases differ.
 *
 * tools/layout_probe.c fills these in from each release's own headers. `type_name` is the offset of the name in a
 * type, and `sizeof_type` the size of the struct. What a release lacks is ABSENT, or 0 for a flag.
 */
#pragma once
#include <stdint.h>

#define ABSENT (-1)

#define LAYOUT_FIELDS(X) \
    X(minor) X(is_free_threaded) X(object_type) X(sizeof_object) X(sizeof_gc_head) X(list_items_header) \
    X(sizeof_type) X(sizeof_heap_type) X(type_name) X(type_basicsize) X(type_itemsize) X(type_flags) \
    X(type_traverse) X(type_weaklistoffset) X(type_methods) X(type_members) X(type_base) X(type_dict) \
    X(type_dictoffset) X(type_is_gc) X(type_bases) X(type_mro) X(type_subclasses) X(type_del) X(type_clear) \
    X(heap_type_name) X(heap_type_qualname) X(heap_type_slots) X(heap_type_keys) \
    X(flag_managed_dict) X(flag_managed_weakref) X(flag_inline_values) \
    X(managed_dict) X(managed_values) X(values_items) X(values_embedded) X(values_valid) \
    X(sizeof_ascii) X(sizeof_compact) X(str_state) X(str_utf8) X(str_utf8_length) X(str_data) \
    X(str_mask_interned) X(str_mask_kind) X(str_mask_compact) X(str_mask_ascii) \
    X(bytes_data) X(bytearray_data) X(bytearray_allocated) X(tuple_items) X(list_items) X(list_allocated) \
    X(set_mask) X(set_table) X(set_small) \
    X(sizeof_dict) X(dict_used) X(dict_keys) X(dict_values) \
    X(keys_size) X(keys_log2_size) X(keys_log2_index_bytes) X(keys_kind) X(keys_usable) X(keys_count) X(keys_indices) \
    X(deque_maxlen) X(lru_maxsize) X(lru_cache) \
    X(sizeof_code) X(code_name) X(code_qualname) X(code_filename) X(code_first_line) X(code_argument_count) \
    X(code_local_count) X(code_stack_size) X(code_free_count) X(code_names) X(code_variables) X(code_cell_variables) \
    X(code_free_variables) X(code_bytecode) X(code_line_table) X(code_spare_frame) \
    X(sizeof_function) X(function_code) X(function_defaults) X(function_kwdefaults) X(function_closure) \
    X(function_annotations) X(method_self) X(module_dict) X(traceback_next) \
    X(exception_args) X(exception_traceback) X(exception_context) X(exception_cause) \
    X(frame_object_frame) X(generator_frame) X(generator_code) \
    X(frame_code) X(frame_previous) X(frame_function) X(frame_globals) X(frame_locals) X(frame_object) \
    X(frame_owner) X(frame_stack_pointer) X(frame_variables) X(owner_generator) X(owner_frame_object) \
    X(frame_instruction) X(frame_copy_index) \
    X(sizeof_thread) X(thread_next) X(thread_interpreter) X(thread_frame) X(thread_cframe) X(cframe_frame) \
    X(thread_dict) X(thread_context) X(thread_ident) X(thread_native_id) \
    X(runtime_interpreters) X(runtime_main) X(runtime_gil_holder) \
    X(runtime_gil_locks) X(interpreter_gil_locks) X(sizeof_gil_locks) X(interpreter_drop_request) \
    X(thread_eval_breaker) \
    X(sizeof_interpreter) X(interpreter_threads) X(interpreter_modules) X(interpreter_sysdict) \
    X(interpreter_gil_holder) X(interpreter_interned) X(interpreter_gc) \
    X(interpreter_type_cache) X(sizeof_type_cache) X(atexit_list) X(atexit_array) X(atexit_count) \
    X(sizeof_gc) X(gc_enabled) X(gc_debug) X(gc_generations) X(gc_permanent) X(gc_collecting) X(gc_garbage) \
    X(gc_callbacks) X(gc_long_lived_total) X(gc_long_lived_pending) X(gc_work_to_do) \
    X(sizeof_generation) X(generation_threshold) X(generation_count) \
    X(gc_statistics) X(gc_statistics_pointer) X(sizeof_all_statistics) X(sizeof_statistics) \
    X(statistics_collections) X(statistics_young_ring) X(statistics_old_ring) \
    FREE_THREADED_FIELDS(X) MIMALLOC_FIELDS(X)

#define FREE_THREADED_FIELDS(X) \
    X(object_local_count) X(object_shared_count) X(shared_count_shift) X(deferred_bias) \
    X(object_gc_bits) X(bit_tracked) X(bit_finalized) X(bit_frozen) X(bit_deferred) \
    X(runtime_threads_lock) X(runtime_interpreter_size) X(sizeof_whole_thread) X(thread_state) \
    X(state_attached) X(breaker_please_stop) \
    X(interpreter_counted_objects) X(thread_counts) X(thread_counts_length) X(thread_c_references) \
    X(thread_owner_id) X(thread_merge_queue) X(thread_local_merge_queue) X(chunk_previous) X(chunk_length) \
    X(chunk_objects) X(code_copies) X(copies_items)

#define MIMALLOC_FIELDS(X) \
    X(interpreter_abandoned) X(interpreter_abandoned_visited) X(thread_heaps) X(thread_has_heaps) \
    X(mi_heap_count) X(heap_of_buffers) X(heap_collectable) X(heap_with_preheader) \
    X(sizeof_heap) X(heap_queues) X(heap_delayed_free) X(sizeof_queue) X(mi_bin_count) \
    X(mi_segment_size) X(mi_slice_size) X(mi_huge_block) \
    X(segment_size) X(segment_cookie) X(segment_next_abandoned) X(segment_slice_count) X(segment_slices) \
    X(sizeof_page) X(page_slice_count) X(page_slice_offset) X(page_tag) X(page_mask_tag) X(page_capacity) \
    X(page_reserved) X(page_used) X(page_block_size) X(page_free) X(page_local_free) X(page_thread_free) X(page_next)

struct layout {
#define DECLARE(name) int64_t name;
    LAYOUT_FIELDS(DECLARE)
#undef DECLARE
};
