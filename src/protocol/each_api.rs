//! The list of Kafka's APIs, for the tests and the fuzz targets that go through them all.

/// Calls `$check::<Request>()` for every API, or `$check::<Request, Oracle's request>()`.
/// With the word `listed` in the oracle's place, it gives an array of the results. FindRecords is
/// left out, since the oracle does not know it.
macro_rules! for_each_api {
    ($check:ident $(, $oracle:ident)?) => {
        for_each_api!(@each $check, [$($oracle)?]:
            AlterConfigsRequest
            DescribeAclsRequest
            CreateAclsRequest
            DeleteAclsRequest
            DescribeClusterRequest
            DescribeLogDirsRequest
            DescribeTopicPartitionsRequest
            ListConfigResourcesRequest
            AlterPartitionReassignmentsRequest
            ElectLeadersRequest
            DescribeClientQuotasRequest AlterClientQuotasRequest
            DescribeQuorumRequest
            UnregisterBrokerRequest
            UpdateFeaturesRequest
            ListPartitionReassignmentsRequest
            ApiVersionsRequest CreateTopicsRequest DeleteTopicsRequest FetchRequest
            FindCoordinatorRequest InitProducerIdRequest ListOffsetsRequest MetadataRequest
            AddPartitionsToTxnRequest AddOffsetsToTxnRequest EndTxnRequest WriteTxnMarkersRequest
            TxnOffsetCommitRequest DescribeTransactionsRequest ListTransactionsRequest
            OffsetCommitRequest OffsetFetchRequest OffsetForLeaderEpochRequest ProduceRequest
            JoinGroupRequest SyncGroupRequest HeartbeatRequest LeaveGroupRequest
            ListGroupsRequest DescribeGroupsRequest DeleteGroupsRequest OffsetDeleteRequest
            DescribeProducersRequest
            SaslHandshakeRequest SaslAuthenticateRequest
            DescribeUserScramCredentialsRequest AlterUserScramCredentialsRequest
            ConsumerGroupHeartbeatRequest ConsumerGroupDescribeRequest
            DeleteRecordsRequest DescribeConfigsRequest CreatePartitionsRequest
            IncrementalAlterConfigsRequest)
    };
    (@each $check:ident, []: $($request:ident)*) => {
        $($check::<crate::protocol::$request>();)*
    };
    (@each $check:ident, [listed]: $($request:ident)*) => {
        [$($check::<crate::protocol::$request>()),*]
    };
    (@each $check:ident, [$oracle:ident]: $($request:ident)*) => {
        $($check::<crate::protocol::$request, $oracle::$request>();)*
    };
}
