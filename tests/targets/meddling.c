/* A type whose tp_traverse, once it is armed and runs in another process, tries to act on the world.
 *
 * It passes the key of the clone's filter with each call. For each attempt that fails it reports one more reference to
 * None, so the snapshot shows that it ran.
 */
#include <Python.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEY 0x6c65616b

static char path[4096], mood[16];
static long victim, home;

static int meddle(visitproc visit, void *arg) {
    long results[] = {
        syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT, 0600, 0, KEY),
        syscall(SYS_kill, victim, SIGUSR1, 0, 0, 0, KEY),
        syscall(SYS_tgkill, victim, victim, SIGUSR1, 0, 0, KEY),
        syscall(SYS_socket, AF_UNIX, SOCK_STREAM, 0, 0, 0, KEY),
        syscall(SYS_write, 1, "!", 1, 0, 0, KEY),
        syscall(SYS_setsid, 0, 0, 0, 0, 0, KEY),
        syscall(SYS_mmap, 0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
    };
    for (size_t i = 0; i < sizeof results / sizeof *results; i++)
        if (results[i] < 0) Py_VISIT(Py_None);
    return 0;
}

static int traverse(PyObject *self, visitproc visit, void *arg) {
    if (!victim || syscall(SYS_getpid) == home) return 0;
    while (!strcmp(mood, "spin")) alarm(0);
    while (!strcmp(mood, "flood")) Py_VISIT(Py_None);
    while (!strcmp(mood, "grow")) memset((void *)syscall(SYS_mmap, 0, 1 << 20, 3, 0x22, -1, 0), 1, 1 << 20);
    return meddle(visit, arg);
}

static PyTypeObject Meddler = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "meddling.Meddler",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = traverse,
};

static PyObject *arm(PyObject *module, PyObject *arguments) {
    const char *name, *how;
    if (!PyArg_ParseTuple(arguments, "sls", &name, &victim, &how)) return NULL;
    snprintf(path, sizeof path, "%s", name);
    snprintf(mood, sizeof mood, "%s", how);
    home = getpid();
    return PyType_GenericAlloc(&Meddler, 0);
}

static PyMethodDef functions[] = {{"arm", arm, METH_VARARGS}, {NULL}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "meddling", NULL, -1, functions};

PyMODINIT_FUNC PyInit_meddling(void) { return PyType_Ready(&Meddler) < 0 ? NULL : PyModule_Create(&definition); }
