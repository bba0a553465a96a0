#include "capture.hpp"
#include "contexts.hpp"
#include "kernels.hpp"
#include "streams.hpp"

namespace simulated_cuda {
namespace {

CUgraphNode add_node(Graph& graph, Work work) {
  const auto node = reinterpret_cast<CUgraphNode>(new_id());
  graph.index_of[node] = graph.nodes.size();
  graph.nodes.push_back(std::move(work));
  return node;
}

void launch_graph(const Graph& graph, const StreamOwner& stream) {
  if (stream->capture) invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  for (const Work& node : graph.nodes) {
    if (node.kernel) state().functions.at(node.kernel);  // Aborts if its module is gone.
  }
  for (const Work& node : graph.nodes) submit(stream, node);
}

}  // namespace

ENTRY(cuGraphCreate, , 10000, (CUgraph * graph, unsigned flags), {
  require(graph && flags == 0);
  output(graph) = state().graphs.add(Graph{});
});
ENTRY(cuGraphDestroy, , 10000, (CUgraph graph), state().graphs.remove(graph));
ENTRY(cuGraphAddKernelNode, _v2, 12000,
      (CUgraphNode * node, CUgraph graph, const CUgraphNode*, size_t, const CUDA_KERNEL_NODE_PARAMS* launch),
      output(node) = add_node(*state().graphs.at(graph), kernel_work(output(launch))));

ENTRY(cuGraphInstantiateWithFlags, , 11040, (CUgraphExec * executable, CUgraph graph, unsigned long long), {
  current_context();
  output(executable) = state().executables.add(*state().graphs.at(graph));
});
ENTRY(cuGraphExecDestroy, , 10000, (CUgraphExec executable), state().executables.remove(executable));
ENTRY(cuGraphExecKernelNodeSetParams, _v2, 12000,
      (CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* launch), {
        const auto graph = state().executables.at(executable);
        require(graph->index_of.contains(node));
        graph->nodes[graph->index_of[node]] = kernel_work(output(launch));
      });
STREAM_ENTRY(cuGraphLaunch, , _ptsz, 10000, (CUgraphExec executable, CUstream stream),
             launch_graph(*state().executables.at(executable), stream_at(call, stream)));

}  // namespace simulated_cuda
