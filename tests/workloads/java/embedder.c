// Usage: embedder LIBJVM. Starts a JVM in its own main thread, and calls Java for a second.
#include <dlfcn.h>
#include <jni.h>
#include <time.h>

int main(int count, char **arguments) {
    void *library = count > 1 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    jint (*create)(JavaVM **, JNIEnv **, void *) = dlsym(library, "JNI_CreateJavaVM");
    JavaVMOption option = {.optionString = "-Djava.class.path=."};
    JavaVMInitArgs options = {.version = JNI_VERSION_1_8, .nOptions = 1, .options = &option};
    JavaVM *vm;
    JNIEnv *env;
    if (!create || create(&vm, &env, &options)) return 1;
    jclass graph = (*env)->FindClass(env, "shop/Graph");
    jmethodID method = (*env)->GetStaticMethodID(env, graph, "fromC", "(J)J");
    while (clock() < CLOCKS_PER_SEC) {
        for (jlong seed = 0; seed < 1000; seed++) (*env)->CallStaticLongMethod(env, graph, method, seed);
    }
    return 0;
}
