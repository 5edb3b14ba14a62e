// serve.c: serves the model of export.py from eight threads, through TensorFlow's C API.
//
//   TFCL_GRAPH_KERNELS=1 serve PREFIX/tensorflow-plugins/libtfcl.so MODEL
//
// The setting allows the model's custom kernel to run, although it is native code.
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensorflow/c/c_api.h>

// Declared here to avoid including all of c_api_experimental.h.
TF_Library *TF_LoadPluggableDeviceLibrary(const char *path, TF_Status *status);

enum { THREADS = 8, REQUESTS = 200, MAX_BATCH = 64, FEATURES = 16, SCORES = 4 };

static TF_Session *session;
static TF_Output input, output;
static atomic_int correct;

static void check(const TF_Status *status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "serve: %s\n", TF_Message(status));
  exit(1);
}

// Every feature of row r is r, and so every score should be r / (1 + r).
static void run_request(int batch) {
  TF_Status *status = TF_NewStatus();
  TF_Tensor *scores, *rows = TF_AllocateTensor(TF_FLOAT, (int64_t[]){batch, FEATURES}, 2,
                                               sizeof(float) * batch * FEATURES);
  for (int i = 0; i < batch * FEATURES; i++) ((float *)TF_TensorData(rows))[i] = i / FEATURES;
  TF_SessionRun(session, NULL, &input, &rows, 1, &output, &scores, 1, NULL, 0, NULL, status);
  check(status);
  int wrong = 0;
  for (int i = 0; i < batch * SCORES; i++) {
    float row = i / SCORES;
    wrong += !(fabsf(((float *)TF_TensorData(scores))[i] - row / (1 + row)) < 1e-5f);
  }
  correct += !wrong;
  TF_DeleteTensor(rows), TF_DeleteTensor(scores), TF_DeleteStatus(status);
}

static void *serve(void *seed) {
  for (int i = 0; i < REQUESTS; i++) run_request(1 + rand_r(seed) % MAX_BATCH);
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3) return fputs("usage: serve PLUGIN MODEL\n", stderr), 2;
  TF_Status *status = TF_NewStatus();
  TF_LoadPluggableDeviceLibrary(argv[1], status);  // Before the first session.
  check(status);
  TF_Graph *graph = TF_NewGraph();
  TF_SessionOptions *options = TF_NewSessionOptions();
  session = TF_LoadSessionFromSavedModel(options, NULL, argv[2], (const char *[]){"serve"}, 1,
                                         graph, NULL, status);
  check(status);
  input = (TF_Output){TF_GraphOperationByName(graph, "serving_default_x")};
  output = (TF_Output){TF_GraphOperationByName(graph, "StatefulPartitionedCall")};
  if (!input.oper || !output.oper) return fputs("serve: that is another model\n", stderr), 1;

  // The first two batch sizes get shape-specialized kernels. Keeping them fixed lets the disk cache
  // from one run serve every later run.
  run_request(1), run_request(MAX_BATCH);
  pthread_t threads[THREADS];
  unsigned seeds[THREADS];
  for (int t = 0; t < THREADS; t++)
    seeds[t] = t, pthread_create(&threads[t], NULL, serve, &seeds[t]);
  for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
  printf("%d of %d answers were right\n", correct, 2 + THREADS * REQUESTS);

  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options), TF_DeleteGraph(graph), TF_DeleteStatus(status);
  return correct != 2 + THREADS * REQUESTS;
}
