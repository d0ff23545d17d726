// A native method that calls Java in turn.
#include <jni.h>

JNIEXPORT jlong JNICALL Java_shop_Graph_inC(JNIEnv *env, jclass graph, jlong seed) {
    jmethodID method = (*env)->GetStaticMethodID(env, graph, "fromC", "(J)J");
    return 1 + (*env)->CallStaticLongMethod(env, graph, method, seed);
}
